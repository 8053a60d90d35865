"""The `otc` command. Heavy imports wait until the settings have been checked."""

import json
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from otc_agents.errors import InputError, OtcError

app = typer.Typer(
    help="Train a Rainbow agent to climb Obstacle Tower.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Assignments = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings, such as steps=1e5. `otc settings` lists them."),
]
Preset = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="quick (the default), climb, tower, dopamine, rainbow, control or atari."),
]
RunAddress = Annotated[
    str | None, typer.Option(metavar="DIR|gs://...", help="Where the run lives. By default, named after the settings.")
]
Root = Annotated[str, typer.Argument(metavar="ROOT", help="A run, or a folder or gs:// prefix that holds runs.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="YAML settings to lay over the preset.")]


@app.command()
def train(
    assignments: Assignments = None, preset: Preset = None, config: Config = None, run: RunAddress = None
) -> None:
    """Train an agent. The same command again resumes it."""
    from otc_agents.settings import Settings

    settings = Settings.load(preset, config, assignments)
    from otc_agents.training.trainer import Trainer

    with Trainer(settings, run) as trainer:
        trainer.train()


@app.command()
def evaluate(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's folder or gs:// address, or a model file.")],
    assignments: Assignments = None,
    protocol: Annotated[
        str | None, typer.Option(metavar="NAME", help="Towers: challenge, training, unseen-seeds or unseen-theme.")
    ] = None,
    video: Annotated[bool, typer.Option("--video", help="Also film it playing, into this folder.")] = False,
    chart: Annotated[bool, typer.Option("--chart", help="Towers: also chart how episodes end, likewise.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a run's best model, by default on unseen seeds."""
    from otc_agents.training import evaluation

    with redirect_stdout(sys.stderr):  # some environments print
        result = evaluation.evaluate(run, assignments, protocol=protocol, video=video)
    name = Path(run).resolve().name.removesuffix(".safetensors")
    stem = "-".join(filter(None, (name, f"step{result.step}", result.conditions["protocol"])))
    files = {}
    if result.film:
        from otc_agents.report.video import save_video

        files["video"] = str(save_video(result, f"{stem}.mp4"))
    if chart:
        from otc_agents.report.plots import endings_chart

        try:
            endings_chart(result).savefig(picture := Path(f"{stem}.png").absolute())
            files["chart"] = str(picture)
        except InputError as error:  # the score is still worth printing
            print(error, file=sys.stderr)
    for kind, path in files.items():
        print(f"{kind.capitalize()}: {path}", file=sys.stderr)
    if protocol and not as_json:
        from otc_agents.report.tables import seeds_text

        print(seeds_text(result))
    print(json.dumps(result.as_dict() | files) if as_json else result)


@app.command()
def doctor(
    assignments: Assignments = None, preset: Preset = None, config: Config = None, run: RunAddress = None
) -> None:
    """Check what a run with these settings needs, without starting it."""
    from otc_agents.settings import Settings

    settings = Settings.load(preset, config, assignments)
    from otc_agents.training import checks

    raise typer.Exit(0 if checks.doctor(settings, run) else 1)


@app.command()
def download(
    source: Annotated[
        str | None, typer.Argument(metavar="[SOURCE]", help="An https or gs:// address, a zip, a folder or the player.")
    ] = None,
    sha256: Annotated[str | None, typer.Option(metavar="HEX", help="The SHA-256 that the zip must have.")] = None,
) -> None:
    """Fetch, verify and unpack the Obstacle Tower build, and make it this machine's default."""
    from otc_agents.envs.unity.build import install
    from otc_agents.settings import Settings

    env = Settings.load("tower", overrides={"env.build": source, "env.build_sha256": sha256}).env
    print(install(env.build, env.build_sha256))


@app.command()
def sweep(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="YAML: base, grid or list, seeds, root.")],
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster: auto, or HOST:PORT.")] = None,
) -> None:
    """Execute train.ipynb for each combination of settings. The same command again carries on."""
    from otc_agents.launch import sweeps

    sweeps.sweep(file, ray)


@app.command()
def runs(
    root: Root,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Also draw them, to a .png, .svg or .pdf.")] = None,
    against: Annotated[str, typer.Option(metavar="NAME", help="The plot's axis: steps or hours.")] = "steps",
    curve: Annotated[str, typer.Option(metavar="NAME", help="Its scores: validation or training.")] = "validation",
) -> None:
    """List runs: how far each is, and the settings in which they differ."""
    from otc_agents.report import tables

    if as_csv and as_json:
        raise InputError("--csv and --json are both given. Keep one.")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot is {plot}. Name a file that ends in .png, .svg or .pdf.")
    if plot:
        from otc_agents.report.comparison import compare

        compare(root, against, curve).savefig(plot)
    print((tables.as_csv if as_csv else tables.as_json if as_json else tables.as_text)(tables.runs_table(root)))


@app.command()
def vertex(
    project: Annotated[str, typer.Option(metavar="ID", help="The Google Cloud project.")],
    run: Annotated[str, typer.Option(metavar="gs://...", help="The run, which is the job's base output directory.")],
    assignments: Assignments = None,
    preset: Preset = None,
    config: Config = None,
    region: Annotated[str, typer.Option(metavar="NAME")] = "us-central1",
    machine: Annotated[str, typer.Option(metavar="TYPE")] = "g2-standard-8",
    gpu: Annotated[str | None, typer.Option(metavar="NAME", help="t4 for N1; by default, the machine's own.")] = None,
    spot: Annotated[bool, typer.Option(help="Cheaper, and may be preempted.")] = True,
    hours: Annotated[float, typer.Option(metavar="N", help="Vertex AI stops the job after this long.")] = 24,
    image: Annotated[str | None, typer.Option(metavar="URI", help="One with Python and torch.")] = None,
    tensorboard: Annotated[str | None, typer.Option(metavar="ID", help="A Vertex AI TensorBoard.")] = None,
    service_account: Annotated[str | None, typer.Option(metavar="EMAIL", help="The job runs as this.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the request, and send nothing.")] = False,
) -> None:
    """Submit a run as a Vertex AI custom job, and print its link."""
    from otc_agents.launch.vertex import IMAGE, Placement, Submission
    from otc_agents.settings import Settings

    place = Placement(project, region, machine, gpu, spot, hours, image or IMAGE, tensorboard, service_account)
    submission = Submission(Settings.layered(preset, config, assignments), run, place)
    print(json.dumps(submission.request, indent=2) if dry_run else submission.send())


@app.command()
def board(
    root: Root,
    port: Annotated[int | None, typer.Option(min=0, max=65_535, help="By default, the first free from 6006.")] = None,
) -> None:
    """Serve TensorBoard on this machine alone, from a copy of the logs that is kept fresh."""
    from otc_agents.report.board import serve

    serve(root, port)


@app.command()
def drop_replay(root: Root) -> None:
    """Delete the replay of finished runs. Their models, logs and optimizer stay."""
    from otc_agents.runs import pruning

    pruning.drop_replay(root)


@app.command()
def settings(assignments: Assignments = None, preset: Preset = None, config: Config = None) -> None:
    """Print every setting with its value and its help, as a file for --config."""
    from otc_agents.settings import Settings

    print(Settings.load(preset, config, assignments).explained())


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put them.")]) -> None:
    """Copy the notebooks, sweeps and playbooks into a folder of your own. Files that are already there are kept."""
    from otc_agents.launch import kit

    kit.copy_to(folder)


def main() -> None:
    sys.path.append(os.curdir)  # env.id=my_module:MyEnv-v0 finds a module here, as it does from a notebook
    try:
        app()
    except (OtcError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, OtcError) else 1)
