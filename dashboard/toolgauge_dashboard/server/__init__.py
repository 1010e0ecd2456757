"""The dashboard's process: launch, configuration, authentication and cache warming."""
