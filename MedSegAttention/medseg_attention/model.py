"""A model folder: `model.json` and one ONNX file per stage. Light to import, for `medseg models`."""

import json
import os
import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from . import records
from .atomic import write_text
from .errors import MedSegError
from .stage import Stage

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent / "models"


@dataclass(frozen=True)
class Code:
    """A coded concept, such as ("SCT", "10200004", "Liver")."""

    scheme: str
    value: str
    meaning: str


TISSUE = Code("SCT", "85756007", "Tissue")


@dataclass(frozen=True)
class Label:
    """One value of the label map, and the segment that it becomes.

    Attributes:
        key: Its name in data sets and tables, such as "multifidus_left".
        name: The segment's name, such as "Left multifidus".
        colour: Red, green and blue, 0 to 255.
        modifier: Qualifies the type; for paired structures, the side.
        region: The anatomy that it lies in.
    """

    value: int
    key: str
    name: str
    colour: tuple[int, int, int]
    category: Code = TISSUE
    type: Code = TISSUE
    modifier: Code | None = None
    region: Code | None = None

    @property
    def terminology(self) -> str:
        """The entry as Slicer stores it on a segment."""
        category, kind, modifier, region = (
            f"{code.scheme}^{code.value}^{code.meaning}" if code else "^^"
            for code in (self.category, self.type, self.modifier, self.region)
        )
        return (
            f"Segmentation category and type - DICOM master list~{category}~{kind}~{modifier}"
            f"~Anatomic codes - DICOM master list~{region}~^^"
        )


@dataclass(frozen=True)
class Structure:
    """What is trained, scored and checked: one label or several together, as the liver is with its tumours.

    Attributes:
        lesions: Its components are separate findings, and finding none is no proof that there are none.
        plausible_ml: Volumes outside this range are flagged.
        whole: A scan should hold all of it, so touching the scan's edge is flagged.
        side: Where in the body it lies; finding it elsewhere suggests that the file's orientation is wrong.
    """

    key: str
    values: tuple[int, ...]
    lesions: bool = False
    plausible_ml: tuple[float, float] | None = None
    whole: bool = False
    side: Literal["right", "left", "front", "back"] | None = None


@dataclass(frozen=True)
class Accuracy:
    """One measured figure: a mean over `patients` with its 95% confidence interval."""

    structure: str
    metric: str
    mean: float
    interval: tuple[float, float] | None
    patients: int
    data: str


@dataclass(frozen=True)
class Card:
    """What a user should know before trusting the model."""

    intended_input: str = ""
    training_data: tuple[str, ...] = ()
    terms: str = ""
    split: str = ""
    accuracy: tuple[Accuracy, ...] = ()
    limits: tuple[str, ...] = ()
    reproduce: str = ""
    stronger: str = ""


@dataclass(frozen=True)
class Model:
    """The content of `model.json`, and the folder that it came from.

    Attributes:
        version: Identifies the weights.
        modality: "CT" or "MR"; None accepts any scan.
        measurements: Which measurements suit the labels.
        max_tilt_deg: A scan whose axes are further than this from the patient's is straightened first.
        provenance: What training needs to go on from these weights, such as the recipe.
    """

    name: str
    title: str
    modality: Literal["CT", "MR"] | None
    labels: tuple[Label, ...]
    structures: tuple[Structure, ...]
    stages: tuple[Stage, ...]
    version: str = ""
    measurements: Literal["volumes", "liver", "aorta", "prostate", "muscle"] = "volumes"
    max_tilt_deg: float | None = None
    card: Card = Card()
    provenance: dict[str, Any] = field(default_factory=dict)
    folder: Path = Path()

    def __post_init__(self) -> None:
        values = [label.value for label in self.labels]
        if not values or len(set(values)) < len(values) or not all(0 < value < 255 for value in values):
            raise ValueError("the labels must have different values from 1 to 254")
        if not all(structure.values and set(structure.values) <= set(values) for structure in self.structures):
            raise ValueError("a structure names a label value that does not exist")
        keys = [label.key for label in self.labels] + [structure.key for structure in self.structures]
        if not all(re.fullmatch(r"\w+", key) for key in keys):
            raise ValueError("keys may hold only letters, digits and _")
        if not all(0 <= part <= 255 for label in self.labels for part in label.colour):
            raise ValueError("colours must be from 0 to 255")
        if not self.stages or self.stages[-1].locator:
            raise ValueError("the last stage must outline something")
        if self.stages[0].region:
            raise ValueError("the first stage has no earlier one to take a region from")
        for stage in self.stages:
            if not set(stage.outputs) <= {structure.key for structure in self.structures}:
                raise ValueError(f"stage {stage.name} outputs a structure that does not exist")

    @property
    def outlined(self) -> list[str]:
        """The structures that its stages give probabilities for."""
        return list(dict.fromkeys(key for stage in self.stages if not stage.locator for key in stage.outputs))

    @property
    def slicewise(self) -> bool:
        """Whether it outlines each acquired slice alone, so that separate stacks need no common grid."""
        return all(stage.dimensions == 2 and stage.slices_in == 1 and not stage.spacing_mm[0] for stage in self.stages)

    def name_of(self, structure: Structure) -> str:
        """Return what to call a structure in a sentence."""
        names = {label.key: label.name for label in self.labels}
        return names.get(structure.key, structure.key.replace("_", " ")).lower()

    def structure(self, key: str) -> Structure:
        """Return the structure with this key."""
        return next(structure for structure in self.structures if structure.key == key)

    def weights(self, stage: Stage) -> Path:
        """Return the ONNX file of a stage."""
        return self.folder / f"{stage.name}.onnx"

    def save(self) -> None:
        """Write `model.json` into the model's folder."""
        table = {"format_version": FORMAT_VERSION, **asdict(self)}
        del table["folder"]
        write_text(self.folder / "model.json", json.dumps(table, indent=1, ensure_ascii=False) + "\n")


_SYNONYMS = {
    "tumour": ("tumor", "tumors", "tumours", "liver_tumor", "liver_tumour", "livertumor", "liver_lesion"),
    "artery": ("arteries",),
    "prostate": ("prostate_gland", "whole_gland"),
}


def key_of(name: str) -> str:
    """Return the key for a name as people write it: "Left Multifidus" is multifidus_left, "Liver tumor 2" is tumour."""
    words = re.findall(r"[^\W_]+", name.casefold())
    key = "_".join(sorted(words, key=lambda word: word in ("left", "right")))
    unnumbered = key.rstrip("_0123456789")
    return next((known for known, others in _SYNONYMS.items() if unnumbered in (known, *others)), key)


def shipped_names() -> list[str]:
    """Return the names of the models inside the package."""
    return sorted(file.parent.name for file in SHIPPED.glob("*/model.json"))


def load_model(model: str | os.PathLike[str] | Model) -> Model:
    """Open a shipped model by name, or a model folder by path. No code in the folder is run."""
    if isinstance(model, Model):
        return model
    folder = SHIPPED / model if isinstance(model, str) and model in shipped_names() else Path(model)
    file = folder / "model.json"
    if not file.is_file():
        raise MedSegError(
            f"There is no model '{model}': name a folder that holds model.json, or one of {', '.join(shipped_names())}."
        )
    try:
        table = json.loads(file.read_bytes())
        version = table.pop("format_version", None) if isinstance(table, dict) else None
        if type(version) is not int:
            raise ValueError("format_version is missing")
        if version > FORMAT_VERSION:
            raise MedSegError(
                f"The model in {folder} has format {version}, newer than this release reads ({FORMAT_VERSION}): "
                "update MedSegAttention."
            )
        loaded = replace(records.parse(Model, table), folder=folder.resolve())
        for stage in loaded.stages:
            if not loaded.weights(stage).is_file():
                raise ValueError(f"{stage.name}.onnx is missing")
    except (ValueError, KeyError) as error:
        raise MedSegError(f"The model in {folder} is damaged ({error}): copy or export it again.") from error
    return loaded
