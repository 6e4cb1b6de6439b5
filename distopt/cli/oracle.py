"""`distopt oracle`: the networks behind the alloy problem."""

import json
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

import typer

from distopt.errors import InputError
from distopt.files import replacing
from distopt.importing import require_extra

app = typer.Typer(no_args_is_help=True, help="Train the networks behind the alloy problem.")


@app.command()
def train(
    table: Annotated[Path, typer.Argument(help="Measured alloys, as a workbook or CSV.")],
    out: Annotated[Path, typer.Option(help="Folder for oracle.safetensors and scores.json.")],
    sheet: Annotated[str | None, typer.Option(help="The workbook's sheet.")] = None,
    epochs: Annotated[int, typer.Option(min=1)] = 500,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    cross_validate: Annotated[
        bool,
        typer.Option(
            "--cross-validate",
            help="Also score five folds at random and by composition (about ten times as long).",
        ),
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the weights already in the folder.")
    ] = False,
) -> None:
    """Train the yield strength, tensile strength and elongation networks."""
    require_extra("oracle", "training the oracle")
    from distopt.problems.hea.measurements import read_alloys
    from distopt.problems.hea.oracle import SHIPPED_WEIGHTS, write_weights

    inputs, properties = read_alloys(table, sheet)
    weights_file = out / SHIPPED_WEIGHTS.name
    if weights_file.exists() and not overwrite:
        raise InputError(f"{weights_file} exists. Choose another folder, or add --overwrite.")
    try:
        out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()
    except OSError as error:
        raise InputError(
            f"cannot write to {out}: {error.strerror}. Choose another --out."
        ) from None

    from distopt.problems.hea import training

    def show(score: training.Score) -> None:
        typer.echo(
            f"{score.property:<9} {score.split:<26} {score.rows:>5} "
            f"{score.network:>10.2f} {score.extra_trees:>14.2f}"
        )

    typer.echo(f"Training on {len(inputs)} alloys for {epochs} epochs.")
    typer.echo(f"{'Property':<9} {'Split':<26} {'Rows':>5} Network R² Extra trees R²")
    weights, scores = training.train(
        inputs, properties, epochs=epochs, seed=seed, cross_validate=cross_validate, on_score=show
    )
    write_weights(weights, weights_file)
    record = {
        "format_version": 1,
        "alloys": len(inputs),
        "epochs": epochs,
        "seed": seed,
        "r2": [asdict(score) for score in scores],
    }
    with replacing(out / "scores.json") as draft:
        draft.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    typer.echo(f"Wrote {weights_file} and {out / 'scores.json'}")
