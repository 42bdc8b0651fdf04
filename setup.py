"""Only here because pyproject.toml cannot name a cffi builder, or the wheel's stable ABI."""

from setuptools import setup

setup(
    cffi_modules=["native/build.py:builder"], options={"bdist_wheel": {"py_limited_api": "cp314"}}
)
