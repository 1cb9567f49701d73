"""Batched dynamics of Gymnasium's Blackjack, under Sutton and Barto's rules."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Tuple

from npgrad.base.types import Array
from npgrad.envs.batched import BatchedEnv

DECK = np.array([*range(1, 11), 10, 10, 10])  # drawn with replacement; an ace is 1
MAX_DEALER_DRAWS = 16  # the dealer reaches 17 within this many cards after the face-up card


class Blackjack(BatchedEnv):
    """Action 1 hits and 0 sticks. A natural, 21 in two cards, beats any other hand.

    The state is (the player's points with aces as 1, whether any is an ace, whether the hand is a
    natural, the dealer's face-up card). The dealer's other cards are drawn when the player sticks.
    """

    def __init__(self, num_envs: int = 1, max_episode_steps: int | None = None) -> None:
        observations = Tuple([Discrete(32), Discrete(11), Discrete(2)])
        super().__init__(num_envs, max_episode_steps, observations, Discrete(2))

    def start(self, count: int) -> Array:
        first, second, dealer = self._draw_cards(3, count)
        points, has_ace = first + second, (first == 1) | (second == 1)
        return np.array([points, has_ace, has_ace & (points == 11), dealer])

    def advance(self, state: Array, actions: Array) -> tuple[Array, Array, Array]:
        points, has_ace, is_natural, dealer = state
        hits, cards = actions == 1, self._draw_cards(MAX_DEALER_DRAWS + 1, len(actions))
        points, has_ace = points + hits * cards[0], has_ace | (hits & (cards[0] == 1))
        cards[0] = dealer  # the remaining cards are the dealer's, who draws up to 17
        hands = _compute_hand_value(cards.cumsum(axis=0), (cards == 1).cumsum(axis=0) > 0)
        dealer_value = hands[(hands >= 17).argmax(axis=0), np.arange(len(actions))]
        outcome = np.sign(
            _compute_hand_value(points, has_ace) - dealer_value * (dealer_value <= 21)
        )
        outcome[(is_natural == 1) & (hands[1] != 21)] = 1
        rewards = np.where(hits, -1.0 * (points > 21), outcome)
        state = np.array([points, has_ace, is_natural & ~hits, dealer])
        return state, rewards, ~hits | (points > 21)

    def observe(self, state: Array) -> Any:
        value = _compute_hand_value(state[0], state[1])
        return value, state[3].copy(), (value > state[0]).astype(int)

    def _draw_cards(self, *shape: int) -> Array:
        return DECK[self.np_random.integers(len(DECK), size=shape)]


def _compute_hand_value(points: Array, has_ace: Array) -> Array:
    """Return a hand's value: an ace counts 11 if that does not exceed 21."""
    value: Array = points + 10 * (has_ace & (points <= 11))
    return value
