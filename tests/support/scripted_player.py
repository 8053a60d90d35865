"""A player that reads the practice tower's map, and acts only through the 54 actions."""

import math
from collections import deque

import numpy as np

from otc_agents.envs.practice import world
from otc_agents.envs.practice.world import TILE

JUMPED = (world.HURDLE, world.PIT, world.BURNER)
SIDES = ((1, 0), (0, 1), (-1, 0), (0, -1))
# (move, strafe) for each eighth of a turn to the right of straight ahead
WALKS = ((1, 0), (1, 1), (0, 1), (2, 1), (2, 0), (2, 2), (0, 2), (1, 2))


def flat_action(move=0, camera=0, jump=0, strafe=0):
    return 18 * move + 6 * camera + 3 * jump + strafe


def centre(spot):
    return (np.array(spot) + 0.5) * TILE


def spot_of(point):
    return int(point[0] // TILE), int(point[1] // TILE)


class ScriptedPlayer:
    """With nothing left to fetch or push, it heads for the exit whether or not the doors are open."""

    def __init__(self, game, jumps=True, pushes=True, takes_orbs=False):
        self.game, self.jumps, self.pushes, self.takes_orbs = game, jumps, pushes, takes_orbs
        self.landing = None  # where the jump under way ends
        self.floor = None
        self.planned = {}

    def act(self):
        game = self.game
        if self.floor != game["floor"]:
            self.floor, self.landing, self.planned = int(game["floor"]), None, {}
        self.at = game["position"][:2].copy()
        self.here = spot_of(self.at)
        self.tiles = game["tiles"]
        if self.landing and game["position"][2] == 0 and self.tiles[self.here] not in JUMPED:
            self.landing = None
        if self.landing:
            return self.walk_to(centre(self.landing))

        routes = self.routes(through_gates=False)
        wanted = [world.KEY] + [world.ORB] * self.takes_orbs
        for kinds in (wanted, [world.EXIT]):
            if goals := [spot for kind in kinds for spot in self.spots(kind) if spot in routes]:
                return self.follow(routes, min(goals, key=list(routes).index))
        for spot in self.spots(world.LEVER):
            if spot in routes and self.shut(tuple(game["lever_door"])):
                return self.follow(routes, spot)
        plates = self.spots(world.PLATE)
        unsolved = plates and self.shut(tuple(game["puzzle_door"]))
        if self.pushes and unsolved and tuple(np.add(spot_of(game["block"]), 1)) in routes:
            return self.push(routes, centre(plates[0]))
        routes = self.routes(through_gates=True)
        return self.follow(routes, self.spots(world.EXIT)[0])

    def spots(self, kind):
        return [divmod(index, world.MAP_SIDE) for index in np.flatnonzero(self.tiles == kind).tolist()]

    def shut(self, spot):
        return self.game["opened_at"][spot] == world.SHUT

    def routes(self, through_gates):
        """For each tile within reach, nearest first, the tile from which to enter it."""
        block = spot_of(self.game["block"])
        situation = (self.here, block, through_gates, self.game["opened_at"].tobytes())
        if situation not in self.planned:
            self.planned[situation] = self.search(block, through_gates)
        return self.planned[situation]

    def search(self, block, through_gates):
        came_from, queue = {self.here: None}, deque([self.here])
        while queue:
            spot = queue.popleft()
            for dx, dy in SIDES:
                step = (spot[0] + dx, spot[1] + dy)
                if self.tiles[step] in JUMPED:
                    step = (step[0] + dx, step[1] + dy)
                kind = self.tiles[step]
                barred = kind > world.DOOR and self.shut(step) and not through_gates
                if step in came_from or step == block or barred or kind in (world.WALL, *JUMPED):
                    continue
                came_from[step] = spot
                if kind != world.EXIT:
                    queue.append(step)
        return came_from

    def follow(self, routes, goal):
        if goal == self.here:
            return self.walk_to(centre(goal))
        while routes[goal] != self.here:
            goal = routes[goal]
        direction = np.sign(np.subtract(goal, self.here))
        offset = self.at - centre(self.here)
        if abs(offset @ direction[::-1]) > 0.7:  # line up first, so as to clip no corner
            return self.walk_to(centre(self.here) + direction * 0.5)
        leap = math.dist(goal, self.here) == 2 and offset @ direction > 0.6
        if leap and self.jumps:
            self.landing = goal
        return self.walk_to(centre(goal), jump=leap and self.jumps)

    def push(self, routes, plate):
        block = self.game["block"]
        axis = 0 if abs(plate[0] - block[0]) > 0.3 else 1
        direction = np.eye(2, dtype=int)[axis] * (1 if plate[axis] > block[axis] else -1)
        if 1 < (block - self.at) @ direction < 1.5 * TILE and abs((block - self.at)[1 - axis]) < 0.9:
            return self.walk_to(block)
        return self.follow(routes, tuple(np.subtract(spot_of(block), direction)))

    def walk_to(self, point, jump=False):
        dx, dy = point - self.at
        if self.landing and math.hypot(dx, dy) < 0.5:
            return flat_action()
        off = math.remainder(math.atan2(dy, dx) - math.tau * self.game["heading"] / world.HEADINGS, math.tau)
        camera = 0 if abs(off) < math.radians(10) else 2 if off > 0 else 1
        move, strafe = WALKS[round(off / (math.tau / 8)) % 8]
        return flat_action(move, camera, int(jump), strafe)
