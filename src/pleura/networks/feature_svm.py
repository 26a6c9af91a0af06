"""A baseline that trains no network: a support vector machine on a frozen one."""

from typing import cast

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from torch import nn

from pleura.learning.folds import inner_splits
from pleura.learning.graph_predictor import GraphPredictor
from pleura.learning.linear import softmax
from pleura.learning.logistic import unscaled_weights
from pleura.learning.pictures import Pictures
from pleura.learning.samples import Codes, Probabilities, Samples
from pleura.networks.graph_classifier import Build, GraphClassifier, Standardised
from pleura.networks.loop import best_device
from pleura.runner import Runner


class FeatureSvm(GraphClassifier):
    """A linear SVM on a frozen network's features. It takes the place of the last layer."""

    def __init__(self, build: Build, *, random_state: int = 0) -> None:
        self.build = build
        self.random_state = random_state

    @torch.no_grad()
    def _learn(
        self, network: Standardised, pictures: Pictures, codes: Codes, groups: Codes
    ) -> None:
        *frozen, last = network.body.children()
        network.body, device, features = nn.Sequential(*frozen).eval(), best_device(), []
        network.to(device)
        for rows in np.array_split(np.arange(len(codes)), -(-len(codes) // 16)):
            Runner.current().stop_if_abandoned()
            features.append(network(torch.from_numpy(pictures.load(rows)).to(device)).cpu().numpy())
        scaler = StandardScaler()
        standard = scaler.fit_transform(np.concatenate(features))
        # The primal solver draws nothing from liblinear's generator, which all threads share.
        svm = LinearSVC(C=1 / standard.shape[1], class_weight="balanced", dual=False)
        self._scores = np.full((len(codes), codes.max() + 1), np.nan)
        for train, held in inner_splits(codes, groups, self.random_state):
            if len(np.unique(codes[train])) == self._scores.shape[1]:
                weights, bias = unscaled_weights(svm.fit(standard[train], codes[train]), scaler)
                self._scores[held] = (standard[held] * scaler.scale_) @ weights + bias
        weights, bias = unscaled_weights(svm.fit(standard, codes), scaler)
        last.load_state_dict(
            {"weight": torch.tensor(weights.T), "bias": torch.tensor(bias - scaler.mean_ @ weights)}
        )
        network.body = nn.Sequential(*frozen, last)
        network.cpu()

    def _held_out(self, samples: Samples) -> tuple[Codes, Probabilities]:
        rows = np.flatnonzero(~np.isnan(self._scores[:, 0]))
        clinical = cast(GraphPredictor, self.predictor_).clinical
        return rows, softmax(
            self._scores[rows] + (clinical.scores(samples[rows]) if clinical else 0)
        )
