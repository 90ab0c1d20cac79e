"""Another project can find the installed library and use it."""

import subprocess
from pathlib import Path

from command import BUILD, ROOT

PROJECT = f"""
cmake_minimum_required(VERSION 3.22)
project(user CXX)
find_package(fulltilt 0.1 REQUIRED)
add_executable(user {ROOT}/examples/custom_step.cpp)
target_link_libraries(user fulltilt::fulltilt)
"""


def test_find_package():
    Path("CMakeLists.txt").write_text(PROJECT)
    for command in (
        ["cmake", "--install", BUILD, "--prefix", "prefix"],
        ["cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={Path('prefix').resolve()}"],
        ["cmake", "--build", "build"],
        ["build/user"],
    ):
        subprocess.run(command, check=True)
    assert "cpu" in subprocess.check_output(["prefix/bin/fulltilt", "devices"], text=True)


def test_the_library_exports_nothing_but_its_own_names():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "lib/libfulltilt.so"], text=True)
    assert [line for line in symbols.splitlines() if "8fulltilt" not in line] == []
