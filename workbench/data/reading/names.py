"""What a column's name says about its role."""

import re
from collections.abc import Iterable

_NUMBER = "(_(ids?|idx|index|num|number|no|nr))?"
# Patterns for a name's key. Where several columns match, an earlier pattern wins.
ONE_VALUE_A_STEP = {
    "rewards": ["rewards?|rews?", "(next|step)_reward|reward_t"],
    "terminated": ["(next_|is_)?(terminateds?|terminations?)|is_terminal"],
    "truncated": ["(next_|is_)?(truncateds?|truncations?|time_?outs?)|(infos?_)?time_limit_truncated"],
    "terminals": ["terminals?"],
    "dones": ["(next_|is_|episode_)?dones?|is_last|episode_(ends?|terminals?)"],
    "episode_starts": ["episode_starts?|is_first|new_episode"],
    "episode_ids": [f"(eps?|episodes?){_NUMBER}", f"(traj|trajectory|demo|demonstration|rollout|trial){_NUMBER}"],
    "env_ids": ["env_(ids?|idx|index)"],
    "steps": [f"(episode_)?(steps?|time_?steps?|frame|tick){_NUMBER}", "t", "time(_?stamp)?(_s|_ms|_sec)?"],
}
SHORTHAND = {"rewards": "r", "dones": "d"}  # only beside an action named `a`: elsewhere `r` may well be a radius
OBSERVATIONS = ["obs?|observations?", r"(obs?_\d+|(obs|observations?)_.+)", "states?", "states?_.+", r"s(_t|_\d+)?"]
_ABOUT_THE_ACTION = ".*(prob|logp|logit|dist|mask|next|prev|space|dim|name|count)"
ACTIONS = ["actions?|acts?|acs", rf"acts?_\d+|actions?_(?!{_ABOUT_THE_ACTION}).+", r"a(_t|_\d+)?"]
_NEXT = re.compile(r"(?<![a-z])(next|new|prime|tp_1|t_1$)(?![a-z])|^next(?=obs|state)|^n(?=s(_\d+)?$)")
_BOOKKEEPING = re.compile(
    rf"(unnamed|level)_\d+|(row|seed|run|env|worker|agent|task|session|subject|user|player|unroll){_NUMBER}"
    r"|(.+_)?(id|idx|index|uuid|steps?|timestamp|date|datetime)|(wall|elapsed|unix)_time|elapsed"
    r"|(infos?|metadata|episode)(_.+)?|"
)
_OUTCOME = re.compile(  # known only after acting, or from the policy that acted
    r"(?<![a-z])(rewards?|rews?|returns?|rtg|discounts?|advantages?|value_targets|q_values?|vf|success|done"
    r"|actions?|log_?p|log_?probs?)(?![a-z])|^(score|masks?)$"
)


def key(name: str) -> str:
    """`Next Obs[3]` and `nextObs_3` both give `next_obs_3`. A unit in brackets is dropped."""
    name = re.sub(r"(?<=\w)\s*[(\[][^\d)\]]*[)\]]\s*$", "", name.replace("t+1", "tp1")).replace("'", "_prime_")
    return "_".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def natural(name: object) -> list[object]:
    """A sort key that puts demo_2 before demo_10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(name)))]


def matching(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """The names that match the first pattern that any does. Numbered ones come in the order of their numbers."""
    keys = {name: key(name) for name in names}
    for pattern in patterns:
        if found := [name for name in keys if re.fullmatch(pattern, keys[name])]:
            numbered = len({re.sub(r"\d+", "", name) for name in found}) == 1
            return sorted(found, key=natural) if numbered else found
    return []


def role(name: str) -> str | None:
    return next((role for role, patterns in ONE_VALUE_A_STEP.items() if matching([name], patterns)), None)


def is_next(name: str) -> bool:
    return bool(_NEXT.search(key(name)))


def quantity(name: str) -> str:
    """What an observation column and its next-step twin have in common."""
    return re.sub(r"^(observations?|obs?|states?|s)(_t)?(?![a-z])", "obs", key(_NEXT.sub("", key(name))))


def is_bookkeeping(name: str) -> bool:
    return bool(role(name) or _BOOKKEEPING.fullmatch(key(name)))


def is_outcome(name: str) -> bool:
    """Whether a column tells of the action or what came of it. Keys of an observation, `obs/last_action`, don't."""
    return bool(_OUTCOME.search(key(name))) and not matching([name.rpartition("/")[0]], OBSERVATIONS[:1])
