"""Keys that no run takes: those of Stable-Baselines3, its contrib package and its Zoo, and those of a plain Model."""

from collections.abc import Collection

# For each of their names: our settings, of which the first that a run has is meant, and a remark on what differs.
# Where we have no such setting, the remark may say why.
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
    "eval_env_kwargs": ("train.eval_env", "Put them under its kwargs."),
    "env_wrapper": ("env.wrappers", ""),
    "wrapper_class": ("env.wrappers", ""),
    "frame_stack": (
        "env.wrappers",
        "Add {name: FrameStackObservation, kwargs: {stack_size: 4}}; env.atari stacks four by itself.",
    ),
    "vec_env_cls": ("env.subprocesses", "Set it to true for SubprocVecEnv."),
    "norm_obs": ("env.normalize", "Set it to observations, rewards or true."),
    "norm_reward": ("env.normalize", "Set it to observations, rewards or true."),
    "normalize_kwargs": ("env.normalize", "Set it to observations, rewards or true."),
    "info_keywords": ("env.log_info", ""),
    "monitor_kwargs": ("env.log_info", "That is its info_keywords."),
    "use_masking": ("env.action_mask", ""),
    "algo": ("agent.algorithm", ""),
    "policy": (
        "agent.network",
        "The built-in policies need no setting, as the observations decide. The CnnPolicy of PPO or DQN also means "
        "agent.hidden: [], and PPO's agent.share_body: true. An LSTM is agent.memory.",
    ),
    "policy_kwargs": (
        "agent.hidden",
        "That is its net_arch; see also agent.critic_hidden, agent.activation and agent.network.",
    ),
    "net_arch": ("agent.hidden", "Its vf or qf is agent.critic_hidden."),
    "activation_fn": ("agent.activation", ""),
    "ortho_init": ("agent.initializer", "Set it to orthogonal or uniform."),
    "features_extractor_class": ("agent.network", "A function of your own there builds the dense layers too."),
    "features_extractor_kwargs": ("agent.network", "The built-in ones take no arguments, so write a function."),
    "share_features_extractor": ("agent.share_body", "It shares the dense layers too, so leave it out for MlpPolicy."),
    "lstm_hidden_size": ("agent.memory", ""),
    "shared_lstm": ("agent.share_body", "It shares the layers before the LSTM too, and the critic also trains them."),
    "log_std_init": ("agent.log_std", "It counts the actions' bounds as -1 and 1."),
    "optimizer_class": ("agent.optimizer", ""),
    "optimizer_kwargs": ("agent.epsilon", "That is its eps; its betas are agent.beta1 and agent.beta2."),
    "use_rms_prop": ("agent.optimizer", "Set it to rmsprop, and agent.rms_decay to 0.99."),
    "rms_prop_eps": ("agent.epsilon", "It is added under the root, where PyTorch adds it afterwards."),
    "max_grad_norm": ("agent.clip_norm", ""),
    "ent_coef": ("agent.entropy_weight agent.temperature", "SAC always learns its temperature, from this first value."),
    "vf_coef": ("agent.value_weight", ""),
    "train_freq": ("agent.n_steps", "It counts steps, never episodes. Their off-policy n_steps is agent.return_steps."),
    "gradient_steps": ("agent.updates_per_step", "It is gradient_steps / (train_freq × n_envs), or 1 for their -1."),
    "target_update_interval": ("agent.target_every", ""),
    "exploration_final_eps": ("agent.final_exploration", ""),
    "exploration_initial_eps": ("", "Epsilon always starts at 1."),
    "prioritized_replay": ("agent.priority_exponent", "0.6 turns it on."),
    "prioritized_replay_alpha": ("agent.priority_exponent", ""),
    "prioritized_replay_beta0": ("agent.priority_correction", ""),
    "replay_buffer_class": ("agent.hindsight", "For HerReplayBuffer, set it to n_sampled_goal."),
    "replay_buffer_kwargs": ("agent.hindsight", "That is its n_sampled_goal; the strategy is `future`."),
    "n_sampled_goal": ("agent.hindsight", ""),
    "callback": ("train.callbacks", ""),
    "reward_threshold": ("train.callbacks", "A callback stops at a score with run.stop()."),
    "trained_agent": ("train.init_from", "It takes the weights and normalisers; `basic-model resume` continues a run."),
    "noise_std": ("agent.action_noise", ""),
    "noise_type": ("agent.action_noise", "The noise is always Gaussian, so give just its noise_std."),
    "target_policy_noise": ("agent.target_noise", ""),
    "target_kl": ("agent.max_kl", "That is TRPO's; PPO's keeps its name."),
    "cg_max_steps": ("agent.cg_steps", ""),
    "line_search_max_iter": ("agent.search_steps", ""),
    "line_search_shrinking_factor": ("agent.search_shrink", ""),
    "n_critic_updates": ("agent.n_epochs", ""),
    "tau": (
        "agent.target_every",
        "DQN copies its target network whole, that often. SAC's and TD3's tau keeps its name.",
    ),
    "normalize_advantage": ("", "PPO and TRPO always normalise advantages."),
    "n_critics": ("", "SAC and TD3 always have two critics."),
    "goal_selection_strategy": ("", "The strategy of agent.hindsight is always `future`."),
    "handle_timeout_termination": ("", "A truncated episode is always bootstrapped."),
    "normalize_images": ("", "Images are always scaled from their bounds to 0 and 1."),
    "clip_obs": ("", "env.normalize always clips at 10."),
    "tensorboard_log": ("", "TensorBoard's logs are always written to the run's folder."),
    **dict.fromkeys(
        [
            *("use_sde", "sde_sample_freq", "use_sde_at_warmup", "full_std", "use_expln", "squash_output", "clip_mean"),
            *("clip_range_vf", "sub_sampling_factor", "n_lstm_layers", "enable_critic_lstm", "lstm_kwargs"),
            *("rollout_buffer_class", "rollout_buffer_kwargs", "optimize_memory_usage", "copy_info_dict"),
            *("stats_window_size", "verbose", "device", "vec_env_wrapper", "clip_reward", "norm_obs_keys"),
            *("n_delta", "n_top", "delta_std", "alive_bonus_offset", "zero_policy"),  # ARS
            "top_quantiles_to_drop_per_net",  # TQC
        ],
        ("", ""),
    ),
}
# These rows are from its predecessor, as Stable-Baselines3 has no prioritised replay.
OF_STABLE_BASELINES_2 = ("prioritized_replay", "prioritized_replay_alpha", "prioritized_replay_beta0")

# A plain Model reads these from its `args`. For an agent, the run sets them.
OF_A_MODEL = ("model_name", "model_root_dir", "log_root_dir", "env_stats")
NOT_FOR_A_MODEL = (
    "A run trains an Agent on an environment, and its config has the sections env, agent and train. A plain Model is "
    'trained by a script of your own, which gives it load_args(file). The manual\'s page "Model or Agent?" shows how '
    "to turn one into an Agent."
)


def translation(name: object, available: Collection[str]) -> str | None:
    """Advice for a foreign name, in a run whose dotted settings are `available`. None for any other name."""
    if name in OF_A_MODEL:
        return "That is a key of a plain Model, which a run sets itself. Remove it; --run-dir chooses the run's folder."
    if str(name).endswith("_lr"):
        return _advice_on_rate(str(name), available)
    if name not in STABLE_BASELINES3:
        return None
    candidates, remark = STABLE_BASELINES3[str(name)]
    ours = next((key for key in candidates.split() if key in available), None)
    library = "Stable-Baselines 2" if name in OF_STABLE_BASELINES_2 else "Stable-Baselines3"
    if ours:
        return f"{library}'s {name} is {ours} here. {remark}".strip()
    if candidates:
        # The remark is about a setting of another agent.
        remark = ""
    return f"{library}'s {name} has no counterpart in this agent. Remove it. {remark}".strip()


def _advice_on_rate(name: str, available: Collection[str]) -> str:
    """A name such as `alpha_lr` may be a misspelt rate or that of the user's own optimizer, so both are answered."""
    own = f"For the rate of an optimizer of your own, add `{name}: float | None = None` to the agent's Settings."
    rates = [key for key in available if key.endswith(("_lr", ".learning_rate"))]
    if not rates:
        return own
    return f"Did you mean one of {', '.join(rates)}? {own}"
