"""The models that `filedge.yaml`, the Python API and the Component share."""
