"""Steps a second of the practice tower, on one core, with random actions."""

import statistics
import time

import gymnasium
import numpy as np

STEPS = 60_000


def steps_per_second(count: int, floor: int) -> float:
    envs = gymnasium.make_vec("otc_agents:PracticeTower-v0", count, config={"starting-floor": floor})
    actions = np.random.default_rng(0).integers(54, size=(STEPS // count, count))
    envs.reset(seed=0)
    envs.step(actions[0])  # compiles
    start = time.perf_counter()
    for row in actions:
        envs.step(row)
    return actions.size / (time.perf_counter() - start)


if __name__ == "__main__":
    for count, floor in [(1, 0), (8, 0), (32, 0), (32, 60), (256, 0)]:
        median = statistics.median(steps_per_second(count, floor) for _ in range(3))
        print(f"{count:3} environments from floor {floor:2}: {median:6,.0f} steps a second")
