"""One Prefect task a stage. It takes references, adds the store and the contract, and gives one."""
