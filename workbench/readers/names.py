"""Infers a column's role from its name."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

_NUMBER = "(_(ids?|idx|index|num|number|no|nr))?"
_EPISODE = "(eps?|episodes?|traj|trajectory|demo|demonstration|rollout|trial|path)"
CLOCKS = ["t", "(time(_?stamp)?|stamp)(_(s|secs?|seconds|[mun]s))?"]
# Patterns for normalized names. If several columns match, the earlier pattern wins. TorchRL has both `next/done`,
# which belongs to the row's own step, and `done`, which belongs to the step before.
SCALAR_ROLES = {
    "rewards": ["rewards?|rews?", "(next|step)_reward|reward_t"],
    "terminated": ["next_terminated", "(next_|is_)?(terminateds?|terminations?)|is_terminal"],
    "truncated": [
        "next_truncated",
        "(next_|is_)?(truncateds?|truncations?|time_?outs?)|(infos?_)?time_limit_truncated",
    ],
    "terminals": ["terminals?"],
    "dones": ["next_done", "(next_|is_|episode_)?dones?|dones_float|is_last|episode_(ends?|terminals?)"],
    "successes": ["((next|episode|task|(episode_)?metadata|(next_|env_)?infos?)_)?(is_)?success(es|ful)?"],
    "episode_starts": ["episode_starts?|is_first|new_episode"],
    "episode_ids": [
        f"(eps?|episodes?){_NUMBER}",
        f"(collector_)?(traj|trajectory|demo|demonstration|rollout|trial){_NUMBER}",
    ],
    "env_ids": ["env_(ids?|idx|index)"],
    "steps": [f"(episode_)?(steps?|time_?steps?|frame|tick){_NUMBER}", *CLOCKS],
}
SHORTHAND = {"rewards": "r", "dones": "d"}  # only beside an action named `a`: elsewhere `r` may well be a radius
OBSERVATIONS = ["obs?|observations?", r"(obs?_\d+|(obs|observations?)_.+)", "states?", "states?_.+", r"s(_t|_\d+)?"]
# Words that make `action_...` a fact about the action, such as `action_log_prob` or `action_mask_2`.
_ABOUT_THE_ACTION = (
    r"((.+_)?(prob(s|ability|abilities)?|log_?p|logprobs?|logits?|masks?|next|prev(ious)?|space|names?|dist_inputs"
    r"|distribution|is_pad)(_.+)?|(mean|std|min|max|low|high|scale|count)(_\d+)?|dims?)$"
)
ACTIONS = ["actions?|acts?|acs", rf"acts?_\d+|actions?_(?!{_ABOUT_THE_ACTION}).+", r"a(_t|_\d+)?"]
# Arrays with one value per episode, and masks of the rows that are real steps.
LENGTHS = [f"(meta_)?(({_EPISODE}|seq|sequence|valid)_)?(len|lens|lengths?)|(num|n)_steps"]
END_INDICES = [f"(meta_)?({_EPISODE}_)?ends?(_(idxs?|index|indices))?"]
START_INDICES = [f"(meta_)?({_EPISODE}_)?(starts?(_(idxs?|index|indices))?|offsets)"]
MASKS = [f"(({_EPISODE}|attention|valid|step|seq|loss|pad|padding)_)?masks?|(is_)?(valids?|pad|padded|padding)|filled"]
SPLITS = ("train", "training", "val", "valid", "validation", "eval", "test")
SPLIT_COLUMNS = ["((data|dataset|episode)_)?(split|subset|set|partition)"]

_NEXT = re.compile(r"(?<![a-z])(next|new|prime|tp_1|t_1$)(?![a-z])|^next(?=obs|state)|^n(?=s(_\d+)?$)")
_BOOKKEEPING = re.compile(
    rf"(unnamed|level)_\d+|(row|seed|run|env|worker|agent|task|session|subject|user|player|unroll){_NUMBER}"
    r"|(.+_)?(id|idx|index|uuid|steps?|timestamp|date|datetime)|(wall|elapsed|unix)_time|elapsed"
    r"|(infos?|metadata|episode)(_.+)?|"
)
_OUTCOME = re.compile(  # known only after acting, or from the policy that acted
    r"(?<![a-z])(rewards?|rews?|returns?|rtg|discounts?|advantages?|value_targets|q_values?|vf|success|done"
    r"|actions?|log_?p|log_?probs?)(?![a-z])|^(score|masks?)$"
    r"|propensit(y|ies)|(^|_)p_?scores?$|^((behaviou?r(al)?|logg(ed|ing)|policy|sampling|treatment)_)*prob(s|abilit(y|ies))?$"
)
_LABELLED_NUMBER = re.compile(rf"(?i)(?:(?<![a-z])(?:{_EPISODE}|run)[-_ ]?)?(?P<number>\d+)")


@lru_cache(maxsize=4096)  # every file in a folder has the same few names
def normalize(name: str) -> str:
    """A name in lower case with underscores: `Next Obs[3]` and `nextObs_3` give `next_obs_3`. A unit is dropped."""
    name = re.sub(r"(?<=\w)\s*[(\[][^\d)\]]*[)\]]\s*$", "", name.replace("t+1", "tp1")).replace("'", "_prime_")
    return "_".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def natural_order(name: object) -> list[object]:
    """A sort key that puts demo_2 before demo_10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(name)))]


def matching(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """The names that match the first pattern that matches any. Numbered names are sorted by number."""
    return list(_matching(tuple(names), tuple(patterns)))


@lru_cache(maxsize=256)
def _matching(names: tuple[str, ...], patterns: tuple[str, ...]) -> Sequence[str]:
    keys = {name: normalize(name) for name in names}
    for pattern in patterns:
        if found := [name for name in keys if re.fullmatch(pattern, keys[name])]:
            is_numbered = len({re.sub(r"\d+", "", name) for name in found}) == 1
            return sorted(found, key=natural_order) if is_numbered else found
    return []


@lru_cache(maxsize=4096)
def role(name: str) -> str | None:
    """The role of a column with one value per step, such as "rewards". None for any other column."""
    patterns = SCALAR_ROLES.items()
    return next((role for role, each in patterns if re.fullmatch("|".join(each), normalize(name))), None)


def split_number(name: str) -> tuple[str, int | None]:
    """Split a name from its episode's number: `states_3` and `ep3/states` both give `("states", 3)`."""
    found = list(_LABELLED_NUMBER.finditer(name))
    labelled = [match for match in found if match[1]]
    apart = [match for match in found if not name[match.end() : match.end() + 1].isalpha()]  # not the 3 of `pos3d`
    if not (match := next(iter(labelled + apart), None)):
        return name, None
    before, after = name[: match.start()].rstrip("-_./ "), name[match.end() :]
    return (before + after).strip("-_./ "), int(match["number"])


def names_an_episode(name: str) -> bool:
    """Whether a file's path names one episode, as `episode_3` does."""
    return bool(re.search(r"(^|_)(ep|episode)_\d", normalize(name)))


def is_observation_key(name: str) -> bool:
    """Whether a column is inside the observation's group. `obs/last_action` is observed, whatever it is called."""
    group, *members = re.split(r"[/.]", name)
    return bool(members and re.fullmatch(OBSERVATIONS[0], normalize(group)))


def actions_among(columns: Iterable[str]) -> list[str]:
    """The columns that are named as the action. Beside a `b`, an `a` is only the first of a series."""
    columns = list(columns)
    return matching(columns, ACTIONS[:-1] if matching(columns, ["b"]) else ACTIONS)


def is_next(name: str) -> bool:
    return bool(_NEXT.search(normalize(name))) and not is_observation_key(name)


def base_name(name: str) -> str:
    """The name that an observation column shares with its next-step column: `state` and `next_obs` give `obs`."""
    plain = normalize(_NEXT.sub("", normalize(name), count=1)) if is_next(name) else normalize(name)
    return re.sub(r"^(observations?|obs?|states?|s)(_t)?(?![a-z])", "obs", plain)


def is_bookkeeping(name: str) -> bool:
    return bool(role(name) or _BOOKKEEPING.fullmatch(normalize(name)))


def is_outcome(name: str) -> bool:
    """Whether a column describes the action or its result, which a policy must not observe."""
    return bool(_OUTCOME.search(normalize(name))) and not is_observation_key(name)
