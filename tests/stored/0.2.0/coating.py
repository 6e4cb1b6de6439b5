import os
import time


def wear(design):
    with open(os.environ["CALLS"], "a") as calls:
        print(design["t"], file=calls)
    if str(design["t"]) in os.environ.get("HOLD", "").split():
        time.sleep(600)
    return abs(design["t"] - 400) / design["passes"] if design["t"] % 5 else None
