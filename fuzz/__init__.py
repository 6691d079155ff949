"""Fuzz targets. With atheris installed, run one as `python -m fuzz NAME`."""
