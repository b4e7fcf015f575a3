"""All of the MedSegTraining module that touches Slicer or Qt. This file stays empty: the worker imports it."""
