"""What the settings of Stable-Baselines3, its contrib package and its Zoo are called here."""

from collections.abc import Collection

# Their name: ours, of which the first that a run has is meant, and what else differs.
STABLE_BASELINES3: dict[str, tuple[str, str]] = {
    "n_timesteps": ("train.steps", ""),
    "total_timesteps": ("train.steps", ""),
    "eval_freq": ("train.eval_every", "It counts the steps of all environments together."),
    "n_eval_episodes": ("train.eval_episodes", ""),
    "save_freq": ("train.save_every", "It counts the steps of all environments together."),
    "log_interval": ("train.log_every", "It counts steps."),
    "num_threads": ("train.threads", ""),
    "env_id": ("env.name", ""),
    "env_kwargs": ("env.kwargs", ""),
    "env_wrapper": ("env.wrappers", ""),
    "wrapper_class": ("env.wrappers", ""),
    "frame_stack": ("env.wrappers", "Add {name: FrameStackObservation, kwargs: {stack_size: 4}}."),
    "vec_env_cls": ("env.subprocesses", ""),
    "norm_obs": ("env.normalize", "Set it to observations, rewards or true."),
    "norm_reward": ("env.normalize", "Set it to observations, rewards or true."),
    "normalize_kwargs": ("env.normalize", "Set it to observations, rewards or true."),
    "info_keywords": ("env.log_info", ""),
    "algo": ("agent.algorithm", ""),
    "policy": ("agent.network", "Leave it out for MlpPolicy, CnnPolicy and MultiInputPolicy; an LSTM is agent.memory."),
    "policy_kwargs": (
        "agent.hidden",
        "That is its net_arch; see also agent.critic_hidden, agent.activation and agent.network.",
    ),
    "net_arch": ("agent.hidden", "Its vf or qf is agent.critic_hidden."),
    "activation_fn": ("agent.activation", ""),
    "ortho_init": ("agent.initializer", ""),
    "features_extractor_class": ("agent.network", ""),
    "share_features_extractor": ("agent.share_body", ""),
    "lstm_hidden_size": ("agent.memory", ""),
    "log_std_init": ("agent.log_std", ""),
    "optimizer_class": ("agent.optimizer", ""),
    "use_rms_prop": ("agent.optimizer", "Set it to rmsprop."),
    "rms_prop_eps": ("agent.epsilon", ""),
    "max_grad_norm": ("agent.clip_norm", ""),
    "ent_coef": ("agent.entropy_weight agent.temperature", ""),
    "vf_coef": ("agent.value_weight", ""),
    "train_freq": ("agent.n_steps", ""),
    "gradient_steps": ("agent.updates_per_step", "It is gradient_steps / (train_freq × n_envs)."),
    "target_update_interval": ("agent.target_every agent.tau", ""),
    "exploration_final_eps": ("agent.final_exploration", ""),
    "exploration_initial_eps": (
        "agent.exploration_fraction",
        "Epsilon starts at 1, and falls over that share of the run.",
    ),
    "prioritized_replay": ("agent.priority_exponent", "0.6 turns it on."),
    "prioritized_replay_alpha": ("agent.priority_exponent", ""),
    "prioritized_replay_beta0": ("agent.priority_correction", ""),
    "replay_buffer_class": ("agent.hindsight", "For HerReplayBuffer, set it to n_sampled_goal."),
    "replay_buffer_kwargs": ("agent.hindsight", "That is its n_sampled_goal; the strategy is `future`."),
    "n_sampled_goal": ("agent.hindsight", ""),
    "callback": ("train.callbacks", ""),
    "trained_agent": ("train.init_from", ""),
    "noise_std": ("agent.action_noise", ""),
    "noise_type": ("agent.action_noise", "It is the deviation of Gaussian noise."),
    "target_policy_noise": ("agent.target_noise", ""),
    "target_kl": ("agent.max_kl", ""),
    "cg_max_steps": ("agent.cg_steps", ""),
    "line_search_max_iter": ("agent.search_steps", ""),
    "line_search_shrinking_factor": ("agent.search_shrink", ""),
    "n_critic_updates": ("agent.n_epochs", ""),
    "tau": ("agent.target_every", "DQN copies its target network whole."),
    **dict.fromkeys(
        [
            *("use_sde", "sde_sample_freq", "use_sde_at_warmup", "clip_range_vf", "normalize_advantage", "n_critics"),
            *("optimize_memory_usage", "sub_sampling_factor"),
            *("stats_window_size", "tensorboard_log", "verbose", "device", "vec_env_wrapper"),
        ],
        ("", ""),
    ),
}


def translation(name: object, available: Collection[str]) -> str | None:
    """Advice for one of their names, in a run whose dotted settings are `available`. None for any other name."""
    if name not in STABLE_BASELINES3:
        return None
    candidates, remark = STABLE_BASELINES3[str(name)]
    ours = next((key for key in candidates.split() if key in available), None)
    if ours is None:
        return f"Stable-Baselines3's {name} has no counterpart in this agent. Remove it."
    return f"Stable-Baselines3's {name} is {ours} here. {remark}".strip()
