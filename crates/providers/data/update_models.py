"""Rebuild models.tsv from the installed litellm and genai-prices packages.

    pip install --no-deps litellm && pip install genai-prices
    python3 update_models.py > models.tsv

Where both list a model, genai-prices counts for OpenRouter and litellm for the rest.
"""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from importlib.metadata import distribution, version
from typing import Any

from genai_prices.data import providers
from genai_prices.types import StartDateConstraint, TieredPrices

PROVIDERS = [
    "openai",
    "anthropic",
    "gemini",
    "deepseek",
    "groq",
    "mistral",
    "openrouter",
]
OPENROUTER_MAKERS = re.compile(
    r"(anthropic|deepseek|google|meta-llama|minimax|mistralai|moonshotai|openai|qwen|x-ai|z-ai)/"
)
# Not chat models, or ones that charge for more than tokens.
LEFT_OUT = re.compile(
    r"audio|tts|image|banana|search|lyria|genie|omni|voxtral|realtime|robotics|computer-use"
    r"|guard|decision|-exp|-live|:"
)
LITELLM_RATES = [
    "input_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
    "output_cost_per_token",
]
COLUMNS = (
    "model window max_output input cached write output above input cached write output"
)

Row = list[Decimal | int | None]


def from_litellm() -> Iterator[tuple[str, Row]]:
    path = distribution("litellm").locate_file(
        "litellm/model_prices_and_context_window_backup.json"
    )
    for name, model in json.loads(path.read_text(), parse_float=Decimal).items():
        provider = model.get("litellm_provider")
        if provider not in PROVIDERS or model.get("mode") not in ("chat", "responses"):
            continue

        def rates(suffix: str, model: dict[str, Any] = model) -> Row:
            # A rate of zero stands for "not offered" as often as for "free".
            found = [model.get(rate + suffix) for rate in LITELLM_RATES]
            return [rate * 1_000_000 if rate else None for rate in found]

        row = [
            model.get("max_input_tokens"),
            model.get("max_output_tokens"),
            *rates(""),
        ]
        for key, rate in model.items():
            tier = re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key)
            if tier and rate:
                row += [int(tier[2]) * 1_000, *rates(tier[1])]
        yield f"{provider}/{name.removeprefix(provider + '/')}", row


def from_genai_prices(now: datetime) -> Iterator[tuple[str, Row]]:
    for provider in providers:
        name = "gemini" if provider.id == "google" else provider.id
        for model in provider.models if name in PROVIDERS else []:
            if (
                model.deprecated
                or not model.context_window
                or not model.is_match(model.id)
            ):
                continue
            if name == "openrouter" and not OPENROUTER_MAKERS.match(model.id):
                continue
            if name == "gemini" and not model.id.startswith("gemini"):
                continue
            price = model.get_prices(now)
            rates = [
                price.input_mtok,
                price.cache_read_mtok,
                price.cache_write_mtok,
                price.output_mtok,
            ]
            tiers = [r.tiers if isinstance(r, TieredPrices) else [] for r in rates]
            starts = {tier.start for steps in tiers for tier in steps}
            if len(starts) > 1:
                continue
            base: Row = [
                (r.base if isinstance(r, TieredPrices) else r) or None for r in rates
            ]
            row: Row = [model.context_window, None, *base]
            if starts:
                row += [*starts, *(t[0].price if t else b for t, b in zip(tiers, base))]
            yield f"{name}/{model.id}", row


def rises(name: str, row: Row, now: datetime) -> Iterator[tuple[str, Row]]:
    """A row for each rise that is announced. No rate falls, so that a cap holds."""
    vendor, _, model_name = name.partition("/")
    for provider in providers:
        if provider.id != vendor.replace("gemini", "google"):
            continue
        model = provider.find_model(model_name)
        for step in model.prices if model and isinstance(model.prices, list) else []:
            start, price = step.constraint, step.prices
            if not isinstance(start, StartDateConstraint):
                continue
            rates = [
                price.input_mtok,
                price.cache_read_mtok,
                price.cache_write_mtok,
                price.output_mtok,
            ]
            base = [r.base if isinstance(r, TieredPrices) else r for r in rates]
            announced = [None, None, *base, None, *base]
            raised = [
                max(old, new) if old and new else old
                for old, new in zip(row, announced)
            ]
            if start.start_date > now.date() and raised != row:
                row = raised
                yield f"{name}@{start.start_date}", row


def cell(value: Decimal | int | None) -> str:
    return "-" if value is None else f"{round(Decimal(value), 9).normalize():f}"


def main() -> None:
    now = datetime.now(UTC)
    table: dict[str, Row] = {}
    others = list(from_genai_prices(now))
    openrouter = [(name, row) for name, row in others if name.startswith("openrouter/")]
    for name, row in [*openrouter, *from_litellm(), *others]:
        if row[2] and row[5] and not LEFT_OUT.search(name):
            table.setdefault(name, row)
    print(
        f"# Made by update_models.py on {now:%Y-%m-%d}, from two MIT-licensed sources:"
    )
    print(f"# litellm {version('litellm')} (https://github.com/BerriAI/litellm) and")
    print(
        f"# genai-prices {version('genai-prices')} (https://github.com/pydantic/genai-prices)."
    )
    print(
        "# Rates are US dollars per million tokens. The second four apply to a call whose input"
    )
    print(
        "# is over `above` tokens. A cache rate of `-` is the input rate; a limit is unknown."
    )
    print("# A row for `MODEL@DATE` has the model's rates from that day on.")
    print("# " + COLUMNS.replace(" ", "\t"))
    for name, row in sorted(table.items()):
        for dated_name, rates in [(name, row), *rises(name, row, now)]:
            print(dated_name, *map(cell, rates), sep="\t")


if __name__ == "__main__":
    main()
