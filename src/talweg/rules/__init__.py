"""The rules and schedules: mathematics only. A rule exported here appears in every interface."""

from talweg.rules.adam import Adam, AdaMax, AdamW, NAdam, RAdam
from talweg.rules.adaptive import AdaDelta, AdaGrad, RMSProp
from talweg.rules.lion import Lion
from talweg.rules.plain import GD, Momentum, Nesterov

__all__ = [  # noqa: RUF022 - from simple to complex, the order in which they are listed
    "GD",
    "Momentum",
    "Nesterov",
    "AdaGrad",
    "AdaDelta",
    "RMSProp",
    "Adam",
    "AdamW",
    "AdaMax",
    "NAdam",
    "RAdam",
    "Lion",
]
