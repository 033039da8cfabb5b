"""How a call is divided among the devices of a mesh."""
