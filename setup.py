"""What pyproject.toml cannot say: where the kernels are, and that one wheel serves every Python."""

from setuptools import find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel


class AnyPythonWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    packages=[*find_packages(include=["jaxinterp", "jaxinterp.*"]), "jaxinterp._gpu"],
    package_dir={"jaxinterp": "jaxinterp", "jaxinterp._gpu": "kernels/gpu"},
    package_data={"jaxinterp": ["py.typed"]},
    cmake_source_dir=".",
    cmdclass={"bdist_wheel": AnyPythonWheel},
)
