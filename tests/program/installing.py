"""The build, as `cmake --install` and `./dev package` hand it to users."""
import subprocess

from harness import TASKBAG


def install(prefix, component=None):
    only = ["--component", component] if component else []
    subprocess.run(["cmake", "--install", TASKBAG.parent, "--prefix", prefix, *only], check=True, capture_output=True)


def make_packages(folder):
    subprocess.run(["cpack", "--config", TASKBAG.parent / "CPackConfig.cmake", "-B", folder], check=True)
