"""A stand-in for the Slicer application: real MRML from slicer-core, and real Qt widgets under PythonQt's rules."""
