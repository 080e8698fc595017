//! Each prompt repeats the agent's previous one, so that a provider's cache hits.
