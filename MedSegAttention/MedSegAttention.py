"""The MedSegAttention module of 3D Slicer. Its parts load when it is first opened, not when Slicer starts."""

from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

_EFFECT = (
    Path(__file__).resolve().parent / "MedSegAttentionLib" / "SegmentEditorMedSegAttention" / "SegmentEditorEffect.py"
)


class MedSegAttention(ScriptedLoadableModule):
    """Describes the module, and registers the Segment Editor effect."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "MedSegAttention"
        parent.categories = ["Segmentation"]
        parent.dependencies = ["Segmentations", "SegmentEditor"]
        parent.contributors = ["The MedSegAttention maintainers"]
        parent.helpText = (
            "Outlines the liver, liver tumours and the aorta on CT, and the prostate and back muscles on MRI, "
            "in seconds and on this computer. Pick a volume and a structure, press Apply, and correct the result with "
            "Refine. This is research software, not a medical device."
        )
        parent.acknowledgementText = (
            "The weights are for non-commercial research. Each model's card credits its training data."
        )
        slicer.app.connect("startupCompleted()", self.registerEditorEffect)

    def registerEditorEffect(self) -> None:
        """Add the effect to Segment Editor."""
        import qSlicerSegmentationsEditorEffectsPythonQt as effects

        effect = effects.qSlicerSegmentEditorScriptedEffect(None)
        effect.setPythonSource(_EFFECT.as_posix())
        effect.self().register()


class MedSegAttentionLogic(ScriptedLoadableModuleLogic):
    """The parameter node, and every method of `MedSegAttentionLib.Logic.Logic`.

    logic = MedSegAttentionLogic()
    segmentationNode = logic.segment(volumeNode, "liver")
    print(logic.measure(segmentationNode).values)
    """

    def __init__(self) -> None:
        from MedSegAttentionLib.Logic import Logic

        super().__init__()
        self.core = Logic()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "core"), name)


class MedSegAttentionWidget(ScriptedLoadableModuleWidget):
    """Puts the panels together."""

    def setup(self) -> None:
        from MedSegAttentionLib.BatchPanel import BatchPanel
        from MedSegAttentionLib.Parameters import Parameters
        from MedSegAttentionLib.ResultPanel import ResultPanel
        from MedSegAttentionLib.SegmentPanel import SegmentPanel
        from MedSegAttentionLib.Status import Status

        super().setup()
        self.logic = MedSegAttentionLogic()
        self.parameters = Parameters(self.logic.getParameterNode)
        self.status = Status(self.refresh)
        shared = (self.layout, self.logic.core, self.parameters, self.status)
        self.segmenting = SegmentPanel(*shared, lambda node: self.result.show(node))
        self.result = ResultPanel(
            *shared, lambda: (self.segmenting.volume.currentNode(), self.segmenting.model.currentData)
        )
        self.batch = BatchPanel(self.layout, self.logic.core, self.status, self.result.show)
        self.segmenting.addFoldedSections(self.layout)
        self.layout.addStretch(1)
        self.parameters.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self.onSceneClose)
        self.parameters.restore()
        self.batch.listModels()
        self.refresh()

    def enter(self) -> None:
        self.segmenting.listModels()
        self.batch.listModels()
        self.status.guarded(self.segmenting.warmUp)()
        self.result.setActive(True)

    def exit(self) -> None:
        self.result.setActive(False)

    def refresh(self) -> None:
        """Enable what can be done now."""
        for panel in (self.segmenting, self.result, self.batch):
            panel.refresh()

    def onSceneClose(self, *event: Any) -> None:
        """Work for a closed scene has nowhere to go, but corrections to a batch are kept."""
        self.status.cancel()
        self.status.guarded(self.batch.saveCorrections)()

    def cleanup(self) -> None:
        self.onSceneClose()
        self.parameters.removeObservers()
        self.result.cleanup()
        self.logic.worker.stop()


class MedSegAttentionTest(ScriptedLoadableModuleTest):
    """Offline, on a phantom, with the shipped weights."""

    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def runTest(self, **options: Any) -> None:
        self.setUp()
        self.test_outlineEditAndMeasure()

    def test_outlineEditAndMeasure(self) -> None:
        import numpy as np

        from medseg_attention.phantom import abdomen
        from MedSegAttentionLib import Runtime, Segments, Volumes

        Runtime.ensure()
        scan, truth = abdomen()
        volumeNode, logic = Volumes.addVolume(scan.voxels, scan.grid, "Phantom"), MedSegAttentionLogic()
        node = logic.segment(volumeNode, "liver")
        identifiers = {key: identifier for identifier, key in Segments.segmentKeys(node).items()}
        liver, tumour = (
            slicer.util.arrayFromSegmentBinaryLabelmap(node, identifiers[key], volumeNode) > 0
            for key in ("liver", "tumour")
        )
        for found, true, least in ((liver | tumour, truth["liver"], 0.9), (tumour, truth["tumour"], 0.7)):
            self.assertGreater(2 * (found & true).sum() / (found.sum() + true.sum()), least)
        centre = -np.array(node.GetSegmentCenterRAS(identifiers["tumour"])) * (1, 1, -1)
        self.assertLess(np.linalg.norm(centre - scan.grid.positions_mm(np.argwhere(truth["tumour"]).mean(axis=0))), 20)

        before = logic.measure(node).values["liver_volume_ml"]
        self.assertAlmostEqual(before, (liver | tumour).sum() * scan.grid.voxel_ml, 2)
        erased = liver[:40].sum() * scan.grid.voxel_ml
        liver[:40] = False
        slicer.util.updateSegmentBinaryLabelmapFromArray(liver.astype(np.uint8), node, identifiers["liver"], volumeNode)
        self.assertGreater(erased, 50)
        self.assertAlmostEqual(logic.measure(node).values["liver_volume_ml"], before - erased, 2)
        self.delayDisplay("MedSegAttention passed its self-test.")
