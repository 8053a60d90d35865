"""The real Obstacle Tower: Unity players, driven through ML-Agents' gRPC protocol."""

from otc_agents.envs.unity import protos

protos.install()
