"""A fake Unity player, which serves the OrangeTree re-creation over gRPC, one stage at a time.

PLAYER_FAILURE_MODE selects a failure mode. Each player records its process ID and port in the directory
PLAYER_PID_DIRECTORY.
"""

import io
import os
import sys
import time
from pathlib import Path

import grpc
import numpy as np
from PIL import Image

import conspec_envs.unity  # noqa: F401  (it rebuilds the protobuf modules imported below)
from conspec_envs.orange_tree.game import CHOICE_END_STEP, LENGTH, WAIT_END_STEP, Game

# isort: split
from mlagents_envs.communicator_objects.command_pb2 import RESET
from mlagents_envs.communicator_objects.observation_pb2 import PNG
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.communicator_objects.unity_to_external_pb2_grpc import UnityToExternalProtoStub

FAILURE_MODE, PORT = os.environ.get("PLAYER_FAILURE_MODE"), sys.argv[sys.argv.index("--mlagents-port") + 1]


def build_message(*agents):
    """Each agent is a frame, a reward, and whether its stage has ended. An unrewarded end is an interruption."""
    message = UnityMessageProto()
    message.header.status = 200
    brain = message.unity_output.rl_initialization_output.brain_parameters.add(brain_name="Agent")
    brain.action_spec.num_discrete_actions = 1
    brain.action_spec.discrete_branch_sizes.append(5 if FAILURE_MODE == "actions" else 4)
    for frame, reward, done in agents:
        Image.fromarray(frame).save(png := io.BytesIO(), "PNG")
        agent = message.unity_output.rl_output.agentInfos["Agent"].value.add(reward=reward, done=done)
        agent.max_step_reached = done and reward == 0
        agent.observations.add(shape=frame.shape, compression_type=PNG, compressed_data=png.getvalue())
    return message


def main():
    Path(os.environ["PLAYER_PID_DIRECTORY"], f"{os.getpid()}-{PORT}").touch()
    with Path(sys.argv[sys.argv.index("-logFile") + 1]).open("a") as log:
        print("engine started", file=log)
    if FAILURE_MODE == "start":
        sys.exit(3)
    exchange = UnityToExternalProtoStub(grpc.insecure_channel(f"127.0.0.1:{PORT}")).Exchange
    handshake = build_message()
    handshake.unity_output.rl_initialization_output.communication_version = "1.5.0"
    handshake.unity_output.rl_initialization_output.capabilities.baseRLCapabilities = True
    rng = np.random.default_rng(exchange(handshake).unity_input.rl_initialization_input.seed)
    game, step_count, reply = Game(1, "train", 84), 0, exchange(UnityMessageProto())
    while reply.header.status == 200:
        request = reply.unity_input.rl_input
        if request.side_channel:
            print("side channel", request.side_channel.hex(), file=sys.stderr)
        if request.command == RESET:
            step_count, reply = 0, exchange(build_message((game.reset(rng)[0], 0, False)))
            continue
        (frame,), (reward,) = game.step(np.array(request.agent_actions["Agent"].value[0].discrete_actions))
        if (step_count := step_count + 1) == 20 and FAILURE_MODE == "crash":
            os._exit(3)
        if step_count == 20 and FAILURE_MODE == "hang":
            time.sleep(600)
        if step_count == CHOICE_END_STEP:  # the next stage's first frame comes with this one's end...
            reply = exchange(build_message((0 * frame, 0, True), (frame, 0, False)))
        elif step_count == WAIT_END_STEP:  # ...or some steps later
            exchange(build_message((0 * frame, 0, True)))
            exchange(build_message())
            reply = exchange(build_message((frame, 0, False)))
        else:
            reply = exchange(build_message((frame, 5 * reward, step_count == LENGTH or reward > 0)))


if __name__ == "__main__":
    main()
