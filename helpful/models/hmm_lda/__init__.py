"""The HMM-LDA of Mukherjee, Popat and Weikum."""

lazy from helpful.models.hmm_lda.regressor import HMMLDAHelpfulnessRegressor

__all__ = ["HMMLDAHelpfulnessRegressor"]
