"""Exchanges files and DLPack tensors with NumPy. It needs numpy 2.

Usage: ninja -C build tests/io/libnumpy_bridge.so
       python tests/io/against_numpy.py build/tests/io/libnumpy_bridge.so
"""

import ctypes
import sys
import tempfile
from ctypes import c_bool, c_char_p, c_void_p, py_object
from pathlib import Path

import numpy as np

DTYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
FRESH, USED = b"dltensor", b"used_dltensor"  # A capsule keeps a pointer to its name.


def function(library, name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, library))


bridge = ctypes.CDLL(str(Path(sys.argv[1]).resolve()))
bridge_load = function(bridge, "load", c_void_p, c_char_p)
bridge_echo = function(bridge, "echo", c_void_p, c_void_p)
bridge_save = function(bridge, "save", None, c_char_p, c_void_p, c_bool)
new_capsule = function(ctypes.pythonapi, "PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
capsule_pointer = function(ctypes.pythonapi, "PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
rename_capsule = function(ctypes.pythonapi, "PyCapsule_SetName", ctypes.c_int, py_object, c_char_p)


class Exported:
    def __init__(self, pointer):
        self.pointer = pointer

    def __dlpack__(self, **_):
        return new_capsule(self.pointer, FRESH, None)


def give(array):
    capsule = array.__dlpack__()
    pointer = capsule_pointer(capsule, FRESH)
    rename_capsule(capsule, USED)
    return pointer


def load(path):
    return np.from_dlpack(Exported(bridge_load(bytes(path))))


def assert_same(a, b):
    assert (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes()), (a, b)


def arrays():
    for dtype in DTYPES:
        block = (random.normal(size=(4, 3, 5)) * 40).astype(int).astype(dtype)
        yield from [block, block.T, block[::-1, :, ::2], block[0, 0], block[:0], np.array(block[0, 0, 0])]


def check_binary(npy, npz):
    sent = list(arrays())
    for x in sent:
        for stored in [x, x.astype(x.dtype.newbyteorder(">"))]:
            for version in [(1, 0), (2, 0), (3, 0)]:
                with npy.open("wb") as file:
                    np.lib.format.write_array(file, stored, version)
                assert_same(load(npy), x)
            for write in [np.savez, np.savez_compressed]:
                write(npz, other=np.ones(3), x=stored)
                assert_same(load(npz), x)
        bridge_save(bytes(npy), give(x), False)
        assert_same(np.load(npy), x)
        for compress in [False, True]:
            bridge_save(bytes(npz), give(x), compress)
            with np.load(npz) as archive:
                assert_same(archive["x"], x)
        echoed = np.from_dlpack(Exported(bridge_echo(give(x))))
        assert_same(echoed, x)
        assert x.size == 0 or echoed.ctypes.data == x.ctypes.data
    print(f"{len(sent)} arrays agree in both directions, as .npy, .npz and DLPack")


def check_text(folder):
    for dtype in ["f4", "f8"]:
        x = np.frombuffer(random.bytes(400_000), dtype).reshape(-1, 5)
        x = np.where(np.isnan(x), np.inf, x)
        for path, delimiter in [(folder / "a.csv", ","), (folder / "a.tsv", "\t")]:
            bridge_save(bytes(path), give(x), False)
            assert_same(np.loadtxt(path, dtype, delimiter=delimiter), x)
        for delimiter in ",\t; ":
            np.savetxt(path, x, delimiter=delimiter, header=delimiter.join("abcde"))
            assert_same(load(path), x.astype("f8"))
    print("floats of random bits agree in both directions, as text")


random = np.random.default_rng(0)
with tempfile.TemporaryDirectory() as name:
    check_binary(Path(name, "a.npy"), Path(name, "a.npz"))
    check_text(Path(name))
