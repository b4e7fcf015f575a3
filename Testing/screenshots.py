"""Take the manual's pictures in the test host, on the phantom: python Testing/screenshots.py."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT / "MedSegAttention"), str(ROOT / "MedSegTraining")]


def main(folder):
    from host import application
    from host.pythonqt import unwrap

    application.start()
    from medseg_attention.phantom import abdomen
    from medseg_attention.reports.pictures import overlay
    from MedSegAttention import MedSegAttentionWidget
    from MedSegAttentionLib import Segments, Volumes
    from MedSegTraining import MedSegTrainingWidget

    def shoot(widget, name):
        panel = unwrap(widget.parent)
        for _ in range(3):
            application.slicer.app.processEvents()
            panel.resize(520, panel.heightForWidth(520))
        panel.grab().save(str(folder / name))

    scan, widget = abdomen()[0], application.open_widget(MedSegAttentionWidget)
    Volumes.addVolume(scan.voxels, scan.grid, "Phantom CT")
    widget.segmenting.model.setCurrentIndex(widget.segmenting.model.findData("liver"))
    application.click(widget.segmenting.applyButton)
    application.wait_until(lambda: widget.result.view.values.rowCount)
    shoot(widget, "segment.png")
    node = widget.result.segmentation.currentNode()
    model = widget.logic.modelOf(node)
    labels = Segments.readLabels(node, model, scan.grid)
    overlay(model, scan, labels, size=300).save(folder / "phantom.png")

    widget = application.open_widget(MedSegTrainingWidget)
    widget.panel.recipe.setCurrentIndex(widget.panel.recipe.findData(str(model.folder)))
    widget.panel.data.currentPath, widget.panel.run.currentPath = "/studies/liver/corrected", "/studies/liver/run-1"
    shoot(widget, "train.png")


if __name__ == "__main__":
    main(ROOT / "Resources" / "Screenshots")
