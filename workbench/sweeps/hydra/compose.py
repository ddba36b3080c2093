"""From overrides to each run's config, as stock Hydra composes it but many times faster.

Hydra composes once for each choice of config groups. The values that vary are then applied by its own function.
"""

import copy
import functools
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType, Quote, QuotedString, RangeSweep
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    InterpolationToMissingValueError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

PACKAGE = Path(__file__).resolve().parents[2]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"  # in a wheel, or a checkout

EXTRAS = {"hydra/launcher/joblib": "joblib", "hydra/launcher/submitit": "submitit", "hydra/sweeper/optuna": "optuna"}

Config = dict[str, Any]


class Composer:
    def __init__(self, config_dir: str | None = None, config_name: str = "config", config_path: str | None = None):
        version.setbase("1.3")
        search_path = create_config_search_path(f"file://{Path(config_path).resolve() if config_path else CONF}")
        if config_dir is not None:
            if not Path(config_dir).is_dir():
                raise FileNotFoundError(f"There is no config folder at {config_dir}.")
            search_path.prepend("command-line", f"file://{Path(config_dir).resolve()}", SearchPathQuery("schema"))
        self.loader = ConfigLoaderImpl(search_path)
        self.hydra, self.config_name = Hydra("workbench", self.loader), config_name
        self._parse = functools.cache(functools.partial(_parse, OverridesParser.create(self.loader)))
        self._group_exists = functools.cache(self.loader.repository.group_exists)
        self._compose = functools.cache(self._compose_afresh)

    def master(self, overrides: Sequence[str], multirun: bool) -> DictConfig:
        """The config that holds Hydra's own settings: swept groups take their first choice, and swept values none."""
        with explained():
            parsed = [self._parse(text) for text in overrides]
            for each in parsed:
                if each.key_or_group in ("dataset", "model", "optimizer", "algo") and isinstance(each._value, list):
                    raise ValueError(f"{each.input_line} is a list. To sweep over choices, drop the brackets.")
            firsts = [_choices([override])[0][0] for override in parsed if self._is_structural(override)]
            master = copy.deepcopy(self._compose(*firsts))
            _apply([each for each in parsed if not self._is_structural(each) and not each.is_sweep_override()], master)
            master.hydra.mode = RunMode.MULTIRUN if multirun else master.hydra.mode or RunMode.RUN
            self.loader.validate_sweep_overrides_legal(parsed, master.hydra.mode, from_shell=True)
            return master

    def expand(self, master: DictConfig, overrides: Sequence[str]) -> list[Config]:
        """Every run's resolved config, in the order of Hydra's basic sweeper."""
        with explained():
            params = master.hydra.mode == RunMode.MULTIRUN and master.hydra.sweeper.get("params")
            parsed = [self._parse(text) for text in [*(f"{k}={v}" for k, v in (params or {}).items()), *overrides]]
            count = math.prod({override.get_key_element(): _count(override) for override in parsed}.values())
            if not count:
                raise ValueError("This sweep has no runs: one of its axes is empty.")
            if not isinstance(master.max_runs, int) or count > master.max_runs:
                raise ValueError(
                    f"This sweep has {count:,} runs, and the limit is {master.max_runs}. Lift it with max_runs={count}."
                )
            runs = [[self._parse(text) for text in run] for run in _choices(parsed)]
            in_place = all(
                self._is_structural(override) or _is_assignment(override) for run in runs for override in run
            )
            outer = HydraConfig.instance().cfg  # of a Hydra application that calls `wb.sweep`
            try:
                return [self._config(master, run, in_place) for run in runs]
            finally:
                HydraConfig.instance().cfg = outer

    def _config(self, master: DictConfig, run: list[Override], in_place: bool) -> Config:
        """Assignments need no copy of the composed config, since the next run assigns to the very same keys."""
        composed = self._compose(*(str(override.input_line) for override in run if self._is_structural(override)))
        HydraConfig.instance().cfg = composed  # type: ignore[assignment]  # for `${hydra:…}`
        config = composed if in_place else copy.deepcopy(composed)
        _apply([override for override in run if not self._is_structural(override)], config)
        OmegaConf.copy_cache(master, config)  # one `${now:…}` for the whole sweep
        resolved = resolve(config)
        OmegaConf.copy_cache(config, master)
        return resolved

    def _compose_afresh(self, *overrides: str) -> DictConfig:
        return self.loader.load_configuration(self.config_name, list(overrides), RunMode.RUN)

    def _is_structural(self, override: Override) -> bool:
        """Whether it picks from a config group or sets up Hydra, as against changing a value."""
        is_group = self._group_exists(override.key_or_group) and not isinstance(override._value, dict)
        return is_group or override.is_hydra_override()


def resolve(config: DictConfig) -> Config:
    """A run's config as plain values, without Hydra's own node."""
    values = {str(key): config[key] for key in config if key != "hydra"}
    plain = functools.partial(OmegaConf.to_container, resolve=True, throw_on_missing=True)
    return {key: plain(value) if OmegaConf.is_config(value) else value for key, value in values.items()}


def literal(value: Any) -> str:
    """A Python value in the override grammar. Text stays text, whatever it holds."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple | range):
        return f"[{','.join(map(literal, value))}]"
    if isinstance(value, str | os.PathLike):
        return QuotedString(escaped(os.fspath(value)), Quote.single).with_quotes()
    if value is None or isinstance(value, bool | int | float):
        return "null" if value is None else str(value).lower()
    raise ValueError(f"A config can't hold {type(value).__name__}. Pass a number, text, or a list of them.")


def escaped(text: str) -> str:
    """Text that OmegaConf won't take for an interpolation."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _choices(overrides: list[Override]) -> list[list[str]]:
    return BasicSweeper.split_arguments(overrides, None)[0]


def _count(override: Override) -> int:
    """How many values an override sweeps, without listing those of a range."""
    value = override._value
    if isinstance(value, RangeSweep):
        if not value.step:
            raise ValueError(f"The range in {override.input_line} has a step of 0.")
        return max(0, math.ceil(round((value.stop - value.start) / value.step, 9)))  # type: ignore[operator]
    return len(_choices([override]))


def _is_assignment(override: Override) -> bool:
    plain = not isinstance(override._value, dict) and "${" not in str(override.input_line)
    return plain and override.type in (OverrideType.CHANGE, OverrideType.FORCE_ADD)


def _apply(overrides: list[Override], config: DictConfig) -> None:
    for override in overrides:
        try:
            ConfigLoaderImpl._apply_overrides_to_config([override], config)
        except HydraException as error:
            if not isinstance(error.__cause__, ConfigAttributeError | ConfigKeyError):
                raise
            group = override.key_or_group.rpartition(".")[0]
            node = OmegaConf.select(config, group, default=None)
            if not isinstance(node, DictConfig):
                group, node = "", config
            keys = ", ".join(f"{group}.{key!s}".lstrip(".") for key in node if key != "hydra")
            raise ValueError(f"Unknown key {override.key_or_group}. The valid keys there are {keys}.") from None


@contextmanager
def explained() -> Iterator[None]:
    """Turn Hydra's and OmegaConf's errors into one message for the user."""
    try:
        yield
    except MissingConfigException as error:
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        valid = f"The valid ones are {', '.join(error.options)}." if error.options else ""
        if extra := EXTRAS.get(f"{group}/{choice}".partition("_")[0]):
            raise ValueError(f"{group}={choice} needs an extra: pip install 'bc-workbench[{extra}]'.") from None
        raise ValueError(f"Unknown {group or 'config'} {choice!r}. {valid}".strip()) from None
    except (MissingMandatoryValue, InterpolationToMissingValueError) as error:
        key = str(error).splitlines()[0].rpartition(": ")[2]
        raise ValueError(f"{key} must be set, as in {key}=...") from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise ValueError(str(error) or str(error.__cause__)) from None


def _parse(parser: OverridesParser, text: str) -> Override:
    try:
        return parser.parse_overrides([text])[0]
    except HydraException as error:
        key, _, value = text.partition("=")
        raise ValueError(
            f"Hydra can't read the override {text} ({str(error).splitlines()[0]}). Write key=value, and quote a value "
            f"""that holds accents, = or brackets, inside the shell's own quotes: "{key}='{value or "value"}'"."""
        ) from None
