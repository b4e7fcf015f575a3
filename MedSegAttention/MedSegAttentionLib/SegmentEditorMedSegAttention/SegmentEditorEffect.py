"""The Segment Editor effect. Slicer loads this file as a module named after its folder, so it has that folder alone."""

from pathlib import Path
from typing import Any

import qt
from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect

_ICON = Path(__file__).resolve().parents[2] / "Resources" / "Icons" / "MedSegAttention.png"


class SegmentEditorEffect(AbstractScriptedSegmentEditorEffect):
    """Runs a model into the current segmentation."""

    def __init__(self, scriptedEffect: Any) -> None:
        scriptedEffect.name = "MedSegAttention"
        scriptedEffect.perSegment = False
        scriptedEffect.requireSegments = False
        super().__init__(scriptedEffect)

    def clone(self) -> Any:
        import qSlicerSegmentationsEditorEffectsPythonQt as effects

        effect = effects.qSlicerSegmentEditorScriptedEffect(None)
        effect.setPythonSource(Path(__file__).as_posix())
        return effect

    def icon(self) -> qt.QIcon:
        return qt.QIcon(str(_ICON))

    def helpText(self) -> str:
        return "Outlines a structure as new segments. Existing segments stay as they are; Undo removes the new ones."

    def createCursor(self, widget: Any) -> qt.QCursor:
        return qt.QCursor(qt.Qt.ArrowCursor)

    def setupOptionsFrame(self) -> None:
        from MedSegAttentionLib import Controls
        from MedSegAttentionLib.Status import Status

        self.model = qt.QComboBox()
        self.status = Status(self._refresh)
        self.applyButton = Controls.button("Apply", "Add the structure's segments.", self.status.guarded(self._apply))
        self.scriptedEffect.addLabeledOptionsWidget("Structure:", self.model)
        self.scriptedEffect.addOptionsWidget(self.applyButton)
        self.scriptedEffect.addOptionsWidget(self.status.widget)

    def activate(self) -> None:
        self.sourceVolumeNodeChanged()

    def deactivate(self) -> None:
        self.status.cancel()  # Once the editor has moved on, its undo history is another segmentation's.

    def sourceVolumeNodeChanged(self) -> None:
        from MedSegAttentionLib import Controls, Settings
        from MedSegAttentionLib.SegmentPanel import fittingModels

        if editor := self.scriptedEffect.parameterSetNode():
            models = fittingModels(editor.GetSourceVolumeNode())
            Controls.fill(self.model, {key: Settings.modelTitle(key, model) for key, model in models.items()})
            self._refresh()

    def _refresh(self) -> None:
        self.applyButton.enabled = self.model.count > 0 and not self.status.busy

    def _apply(self) -> None:
        from medseg_attention.errors import Cancelled
        from MedSegAttentionLib import Runtime
        from MedSegAttentionLib.Logic import Logic
        from MedSegAttentionLib.Status import WARNING_STYLE

        Runtime.ensure()
        editor, logic = self.scriptedEffect.parameterSetNode(), Logic()
        node = editor.GetSegmentationNode()

        def beforeChange() -> None:
            if editor.GetSegmentationNode() is not node:
                raise Cancelled
            self.scriptedEffect.saveStateForUndo()

        def finished(_: Any) -> None:
            warnings = logic.warningsOf(node)
            self.status.say("\n".join(warnings), WARNING_STYLE)

        self.status.follow(
            logic.startSegment(
                editor.GetSourceVolumeNode(), self.model.currentData, into=node, beforeChange=beforeChange
            ),
            finished,
        )
