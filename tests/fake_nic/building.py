"""The command that compiles the library."""

from pathlib import Path

from fake_nic.headers import NEWEST, write_headers

DEFINES = {"b3adcdc": ["-DAUGUST_2025", "-Wno-cpp"], "afe1437": [], NEWEST: ["-DWITH_EX"]}


def gcc_options(folder, revision=NEWEST):
    """Writes the headers to sdk/ in the folder. The library goes to libmrc.so."""
    options = ["-shared", "-fPIC", "-Wall", "-Werror", "-o", folder / "libmrc.so"]
    headers = write_headers(folder / "sdk", revision)
    return [*options, Path(__file__).with_name("library.c"), *DEFINES[revision], f"-I{headers}"]
