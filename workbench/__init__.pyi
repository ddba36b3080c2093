from .algorithms.bc import compute_bc_loss as compute_bc_loss
from .analysis.results import Results as Results
from .analysis.results import Run as Run
from .analysis.results import load_results as load_results
from .analysis.statistics import compare as compare
from .analysis.statistics import interquartile_mean as interquartile_mean
from .analysis.statistics import probability_of_improvement as probability_of_improvement
from .analysis.statistics import variance_explained as variance_explained
from .data.batches import ContinuousReplayBatch as ContinuousReplayBatch
from .data.batches import ContinuousReplayTensors as ContinuousReplayTensors
from .data.batches import SequenceBatch as SequenceBatch
from .data.batches import SequenceTensors as SequenceTensors
from .data.buffers import ContinuousReplayBuffer as ContinuousReplayBuffer
from .data.buffers import SequenceReplayBuffer as SequenceReplayBuffer
from .data.demonstrations import Demonstrations as Demonstrations
from .data.envs import collect as collect
from .data.episodes import Episodes as Episodes
from .data.episodes import concat as concat
from .data.reading.loading import load_dataset as load_dataset
from .models.policy import Policy as Policy
from .models.policy import load_policy as load_policy
from .sweeps.api import sweep as sweep
from .training.trainer import BcConfig as BcConfig
from .training.trainer import BcEpochStats as BcEpochStats
from .training.trainer import BcTrainer as BcTrainer

__version__: str
