"""Code that computes on one device's arrays. It never binds a primitive."""
