"""The tool of router.toml: its arguments come as JSON on stdin, and its result goes to stdout."""

import json
import sys

ORDERS: dict[str, str] = {"A17": "shipped on Monday", "B42": "waiting for payment"}


def main() -> None:
    order_id = json.load(sys.stdin)["id"]
    if order_id not in ORDERS:
        sys.exit(f"there is no order {order_id}")
    print(f"Order {order_id}: {ORDERS[order_id]}.")


if __name__ == "__main__":
    main()
