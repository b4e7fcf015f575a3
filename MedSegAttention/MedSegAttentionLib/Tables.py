"""Measurements as table nodes, which are saved with the scene."""

import slicer
import vtk

from medseg_attention.measurements.results import Cell, Measurements, column_title, heading
from medseg_attention.reports.tables import inert

from .Volumes import fileBeside


def updateTables(segmentationNode: slicer.vtkMRMLSegmentationNode, measurements: Measurements) -> None:
    """Fill, or first make, a segmentation's table of single figures and those of its rows."""
    summary: list[dict[str, Cell]] = [
        {"measure": heading(key)[0], "value": value, "unit": heading(key)[1]}
        for key, value in measurements.values.items()
    ]
    summary += [{"measure": "Warning", "value": warning, "unit": ""} for warning in measurements.warnings]
    for name, rows in {"measurements": summary, **measurements.tables}.items():
        role = f"MedSegAttention.Table.{name}"
        node = segmentationNode.GetNodeReference(role)
        if node is None:
            node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", f"{segmentationNode.GetName()} {name}")
            node.SetUseColumnTitleAsColumnHeader(True)
            node.SetLocked(True)
            segmentationNode.SetNodeReferenceID(role, node.GetID())
            fileBeside(node, segmentationNode)
        with slicer.util.NodeModify(node):
            node.RemoveAllColumns()
            for key in rows[0] if rows else ():
                cells = [row[key] for row in rows]
                numeric = all(isinstance(cell, int | float) for cell in cells)
                column = vtk.vtkDoubleArray() if numeric else vtk.vtkStringArray()
                column.SetName(column_title(key))
                for cell in cells:
                    column.InsertNextValue(cell if numeric else "" if cell is None else str(inert(cell)))
                node.AddColumn(column)
