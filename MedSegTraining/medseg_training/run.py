"""A whole run: prepare, split, train each stage, export, and score on the patients that were kept out."""

import hashlib
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from medseg_attention import __version__
from medseg_attention.atomic import atomic
from medseg_attention.errors import MedSegError
from medseg_attention.model import Card, Model, load_model
from medseg_attention.progress import Progress, part, silent
from medseg_attention.stage import Stage

from . import cache
from .datasets.case import Case, Data
from .devices import Team
from .export import export_network, restore_network
from .logs import read_log
from .recipe import Recipe, Table, build_recipe, completed
from .run_folder import RunFolder
from .splitting import split_cases
from .stage_network import stage_network
from .trainer import Trainer

_EXPORT_SECONDS = 3.0
_SCORING_SECONDS = 0.7
_CURVES = ("step", "loss", "validation_loss", "validation_dice")


@dataclass(frozen=True)
class Request:
    """What to train.

    Attributes:
        minutes: Fit the whole run into this time, instead of following the recipe's steps.
        start_from: The model whose weights the stages start from.
        stages: Train only these; the others are taken from `start_from`, or left for another call.
        fresh: Start the trained stages from random weights even so.
        cache: Where the prepared data goes, if not into the run.
    """

    table: Table
    data: Data
    run: RunFolder
    minutes: float | None = None
    start_from: Model | None = None
    stages: tuple[str, ...] = ()
    fresh: bool = False
    cache: Path | None = None


def train(
    request: Request, team: Team, progress: Progress = silent, say: Callable[[str], None] = print
) -> Model | None:
    """Run or resume a request. Return the model, or None if stages remain or another process writes it."""
    began, run = time.monotonic(), request.run
    if request.start_from and request.start_from.folder == run.model.resolve():
        raise MedSegError("That run would overwrite the model that it starts from: choose another folder.")
    prepared = len(request.data.folders) == 1 and cache.is_cache(request.data.folders[0])
    folder = request.data.folders[0] if prepared else request.cache or run.root / "cache"
    cases: list[Case] = []
    if team.leads and not prepared:
        from .preparation import prepare_datasets

        cases = prepare_datasets(request.table, request.data, folder, part(progress, 0, 0.02), say)
    team.wait()
    index = cache.read_index(folder)
    recipe = build_recipe(completed(request.table, index["recipe"]))
    cache.check_fits(folder, recipe)
    names = [stage.name for stage in recipe.model.stages]
    if unknown := set(request.stages) - set(names):
        raise MedSegError(f"The recipe has no stage '{unknown.pop()}': use one of {', '.join(names)}.")
    split = split_cases(index["patients"], recipe.split, recipe.seed)
    if team.leads:
        run.begin(
            {
                "recipe": recipe.table,
                "split": split,
                "starting_model": request.start_from and request.start_from.version,
            }
        )
        say(
            ", ".join(f"{len(group)} {name}" for name, group in split.items() if group)
            + f" cases, on {team.device.type}."
        )
    chosen = [stage for stage in recipe.model.stages if stage.name in (request.stages or names)]
    networks = {stage.name: _first_network(recipe, stage, request, say) for stage in chosen}

    shares = [recipe.plans[stage.name].training.share for stage in chosen]
    seconds = None
    if request.minutes is not None:
        scored = len(split["test"] or split["validation"]) * bool(cases)
        (overhead,) = team.mean(time.monotonic() - began + _EXPORT_SECONDS * len(chosen) + _SCORING_SECONDS * scored)
        seconds = max(60 * request.minutes - overhead, 30 * request.minutes) / sum(shares)
    for number, stage in enumerate(chosen):
        finished = run.weights(stage.name).is_file()
        team.wait()
        if not finished:
            groups = (split["training"] + index["empty"], split["validation"])
            training, validation = (cache.load_prepared(folder, stage.name, group) for group in groups)
            if not any(len(case.centres) for case in training):
                raise MedSegError(
                    f"No training case shows {' or '.join(stage.outputs)}, which stage {stage.name} learns: "
                    "add such cases, or keep that stage of a trained model with --from and --stage."
                )
            plan = recipe.plans[stage.name]
            trainer = Trainer(
                networks[stage.name],
                stage,
                plan,
                (training, validation),
                folder=run.stage(stage.name),
                team=team,
                seed=recipe.seed,
            )
            start, stop = (0.02 + 0.95 * sum(shares[:count]) / sum(shares) for count in (number, number + 1))
            network = trainer.run(seconds and seconds * shares[number], part(progress, start, stop))
            if team.leads:
                export_network(network, recipe.channels(stage)[0], run.weights(stage.name))
    if not team.leads:
        return None
    model = _assemble(recipe, request, index, split)
    if model and cases and (held_out := split["test"] or split["validation"]):
        from .evaluation import evaluate_into_card

        kept = [replace(case, patient=index["patients"][case.name]) for case in cases if case.name in held_out]
        model = evaluate_into_card(
            model, kept, run.report, "test" if split["test"] else "validation", part(progress, 0.97, 1)
        )
    return model


def _first_network(recipe: Recipe, stage: Stage, request: Request, say: Callable[[str], None]) -> Any:
    torch.manual_seed(recipe.seed)
    network = stage_network(recipe, stage)
    if request.start_from and not request.fresh:
        source = _stage_like(request.start_from, stage)
        missing = restore_network(network, request.start_from.weights(source))
        if len(missing) > len(network.state_dict()) / 3:
            raise MedSegError(
                f"The weights of {request.start_from.name} do not fit stage {stage.name}: use that model's recipe."
            )
        if missing:
            say(f"Stage {stage.name}: {len(missing)} tensors are not in {request.start_from.name} and start afresh.")
    return network


def _stage_like(model: Model, stage: Stage) -> Stage:
    """Return a model's stage of the same name, or else its first of the same kind."""
    alike = [other for other in model.stages if (other.dimensions, other.locator) == (stage.dimensions, stage.locator)]
    if not alike:
        raise MedSegError(f"The model {model.name} has no stage like {stage.name}: use that model's recipe.")
    return next((other for other in alike if other.name == stage.name), alike[0])


def _assemble(recipe: Recipe, request: Request, index: dict[str, Any], split: dict[str, list[str]]) -> Model | None:
    run, parent = request.run, request.start_from
    files = {}
    for stage in recipe.model.stages:
        if run.weights(stage.name).is_file():
            files[stage] = run.weights(stage.name)
        elif parent:
            source = _stage_like(parent, stage)
            if restore_network(stage_network(recipe, stage), parent.weights(source)):
                raise MedSegError(
                    f"Stage {stage.name} of {parent.name} does not fit this recipe: train that stage too."
                )
            files[stage] = parent.weights(source)
        else:
            return None
    inherited = parent.provenance if parent else {}
    curves = {
        stage.name: [[_brief(row[key]) for key in _CURVES] for row in read_log(run.stage(stage.name))]
        for stage in files
    }
    patients = {key: len({index["patients"][name] for name in group}) for key, group in split.items()}
    card = Card(
        intended_input=recipe.model.card.intended_input,
        training_data=(
            f"{len(split['training'])} scans that the person who trained it supplied.",
            *(parent.card.training_data if parent else ()),
        ),
        terms=" ".join(
            dict.fromkeys(
                ["The weights follow the terms of their training data.", *([parent.card.terms] if parent else [])]
            )
        ),
        split="By patient: " + ", ".join(f"{count} for {key}" for key, count in patients.items() if count) + ".",
        limits=recipe.model.card.limits,
        reproduce="The recipe is in model.json; give this folder to medseg train as the recipe, with --fresh.",
    )
    provenance = {
        "software": __version__,
        "recipe": {key: value for key, value in recipe.table.items() if key != "split"},  # The split may name patients.
        "started_from": parent and f"{parent.name} {parent.version}",
        "curves": {name: rows or inherited.get("curves", {}).get(name, []) for name, rows in curves.items()},
        "trained_on": sorted(
            {*inherited.get("trained_on", []), *(index["digests"][name] for name in split["training"])}
        ),
    }
    version = hashlib.sha256(b"".join(file.read_bytes() for file in files.values())).hexdigest()[:8]
    model = replace(recipe.model, version=version, card=card, provenance=provenance, folder=run.model)
    for stage, file in files.items():
        with atomic(model.weights(stage)) as scratch:
            shutil.copyfile(file, scratch)
    model.save()
    return load_model(run.model)


def _brief(value: float) -> float | None:
    return round(value, 4) if value == value else None
