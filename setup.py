"""Only here because pyproject.toml cannot name a cffi builder."""

from setuptools import setup

setup(cffi_modules=["native/build.py:builder"])
