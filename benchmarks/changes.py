"""How often the search for changes is right, over seeded simulations of 3 dimensions and 3,000 verdicts a side."""

from tests.support import simulation

RUNS = 400

if __name__ == "__main__":
    for name in simulation.SCENARIOS:
        print(f"{name}: right in {simulation.share_right(name, RUNS):.1%} of {RUNS} runs", flush=True)
