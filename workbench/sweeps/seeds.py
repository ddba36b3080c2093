"""`max_seeds`: from the runs so far to the further seeds that could still decide something."""

from collections.abc import Sequence

from workbench.analysis.results import Results
from workbench.config.metrics import METRICS, describe
from workbench.runs.records import Record
from workbench.sweeps.choices import Config
from workbench.sweeps.plan import PlannedRun


def check_judging(runs: Sequence[PlannedRun]) -> None:
    """Refuse a limit that is below the seeds asked for, and an objective that none of these runs can measure."""
    limit, objective = runs[0].recipe.max_seeds, runs[0].recipe.objective
    if limit and (seeds := len({run.recipe.seed for run in runs})) > limit:
        raise ValueError(f"max_seeds={limit} is below the {seeds} seeds asked for. Raise it, or ask for fewer.")
    if objective is None:
        return
    own = list(dict.fromkeys(name for run in runs for name in run.config["eval"].get("metrics") or ()))
    if describe(objective, own).from_rollouts and not any(run.data.env and run.recipe.eval.episodes for run in runs):
        raise ValueError(
            f"objective={objective} isn't measured here, since there are no rollouts. "
            "Set dataset.env and keep eval.episodes above 0, or use objective=val_error."
        )
    # An algorithm that learns values, or is the user's own, may report metrics that the table doesn't list.
    open_ended = any(run.recipe.algo.needs.transitions or any(run.recipe.algo.own_code()) for run in runs)
    if objective not in [*METRICS, *own] and not open_ended:
        raise ValueError(f"objective={objective} isn't measured here. The metrics are: {', '.join([*METRICS, *own])}.")


def further_runs(records: Sequence[Record]) -> list[Config]:
    """The configs of a race's next round, going by the runs' own `objective`, `max_seeds` and `tolerance`.

    Each tied setting gets the seeds that follow its highest. The list is empty once the race is over.
    """
    results = Results(records)
    if set(results.runs["objective"].dropna()) - {results.default_metric}:
        return []  # no run measured the objective, and no other metric may stand in for it
    configs = []
    for _, scores in results.scores().groups():
        settings, contest = scores.contest()
        for setting, more in zip(settings["setting"], contest.further_seeds(scores.tolerance), strict=True):
            last = results[scores.runs.loc[scores.runs["setting"] == setting, "seed"].idxmax()].config
            configs += [{**last, "seed": last["seed"] + 1 + step} for step in range(more)]
    return configs
