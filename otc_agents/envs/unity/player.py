"""The conversation with one Obstacle Tower v4.1 player. Orders and answers are apart, so players overlap."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from mlagents_envs.communicator_objects.command_pb2 import RESET, STEP
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager
from PIL import Image

from otc_agents.envs.unity.link import Link
from otc_agents.settings.tower import ResetParameters

API_VERSION = "1.0.0"
BEHAVIOUR = "ObstacleTowerAgent-v4.1?team=0"
_MOST_EMPTY_ANSWERS = 100


class Player:
    def __init__(self, executable: Path, timeout_seconds: float, total_floors: int) -> None:
        self.link = Link(executable, timeout_seconds)
        self.total_floors = total_floors
        self.record: Any = None  # the latest AgentInfoProto
        self._greeted = False

    def order_reset(self, parameters: ResetParameters) -> None:
        """Sends every parameter: the player keeps the old value of any that is left out."""
        if not self._greeted:
            self._greet()
        game, engine = EnvironmentParametersChannel(), EngineConfigurationChannel()
        for name, value in parameters.model_dump().items():
            # Only agent_perspective can be None, and the game's default for it is 1.
            game.set_float_parameter(name.replace("_", "-"), 1 if value is None else float(value))
        engine.set_configuration_parameters(time_scale=20 if parameters.train_mode else 1)
        messages = SideChannelManager([game, engine]).generate_side_channel_messages()
        self.link.send(rl_input={"command": RESET, "side_channel": bytes(messages)})

    def await_reset(self, floor: int) -> None:
        self.record = self._await_records()[-1]
        if self.status()[2] != floor:
            raise self.link.failure(f"started on floor {self.status()[2]}, not on floor {floor}")

    def order_step(self, branches: list[int]) -> None:
        actions = {BEHAVIOUR: {"value": [{"vector_actions_deprecated": branches}]}}
        self.link.send(rl_input={"command": STEP, "agent_actions": actions})

    def await_step(self) -> tuple[float, bool]:
        # A terminal comes first. Any record after it is from a restart of the game's own, which we do not use.
        self.record = self._await_records()[0]
        return self.record.reward, self.record.done

    def picture(self) -> np.ndarray:
        try:
            return np.asarray(Image.open(io.BytesIO(self.record.observations[0].compressed_data)).convert("RGB"))
        except OSError:
            raise self.link.failure("sent a frame that is not a picture") from None

    def status(self) -> tuple[int, int, int]:
        """Keys, time left and floor."""
        *keys, time, floor = self.record.observations[1].float_data.data
        return keys.index(max(keys)), int(time), int(floor)

    def _greet(self) -> None:
        version = self.link.receive().rl_initialization_output.communication_version
        if not version.startswith("1."):
            raise self.link.failure(f"speaks ML-Agents {version or 'before 0.15'}. Use a build of version 4.1")
        hello = {"communication_version": API_VERSION, "capabilities": {"baseRLCapabilities": True}}
        self.link.send(rl_initialization_input=hello | {"package_version": "0.28.0"})
        self.link.receive()  # an empty message, which the first reset answers
        self._greeted = True

    def _await_records(self) -> Any:
        for _ in range(_MOST_EMPTY_ANSWERS):
            behaviours = self.link.receive().rl_output.agentInfos
            if others := set(behaviours) - {BEHAVIOUR}:
                raise self.link.failure(f"is {min(others)}, not {BEHAVIOUR}. Use a build of version 4.1")
            if BEHAVIOUR in behaviours and behaviours[BEHAVIOUR].value:
                return behaviours[BEHAVIOUR].value
            self.link.send(rl_input={"command": STEP})
        raise self.link.failure("never asks for an action")
