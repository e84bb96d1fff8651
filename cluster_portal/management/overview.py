"""The text of `cluster-portal --help`. It imports nothing, so it needs no settings or database."""

# A test checks that these are exactly the commands of the portal's apps.
COMMAND_GROUPS = {
    "Run the portal": {
        "serve": "Start the portal, or with --demo a simulated cluster",
        "node_worker": "Run on each GPU node: report its GPUs and apply orders",
        "prepare": "Migrate the database and create the first login",
    },
    "Maintain it": {
        "doctor": "Check the installation, and say how to fix each problem",
        "backup": "Save the database, attachments and secrets in one file",
        "restore": "Load a backup into an empty portal",
        "api_token": "Print a new REST API token for a person",
    },
    "Import your data": {
        "import_nodes": "Add or update nodes from a CSV or xlsx file",
        "import_slurm_nodes": "Add or update the GPU nodes that Slurm lists",
        "import_people": "Add or update people and projects from a file",
        "sync_ldap": "Bring people and project members from the LDAP directory",
        "import_allocations": "Add running and queued allocations from a file",
    },
    "Try things out (no portal needed)": {
        "estimate_vram": "Estimate the GPU memory that a model needs",
        "replay_utilization": "Show what the idle rule would do with a utilization log",
        "simulate_queue": "Show when the planner would start each job in a list",
        "fill_database": "Fill an empty database with made-up data for benchmarks",
    },
}


def overview() -> str:
    width = max(len(name) for commands in COMMAND_GROUPS.values() for name in commands)
    lines = ["Usage: cluster-portal COMMAND [OPTIONS]"]
    for heading, commands in COMMAND_GROUPS.items():
        lines += ["", f"{heading}:"]
        lines += [f"  {name:{width}}  {summary}" for name, summary in commands.items()]
    lines += [
        "",
        "To see a command's options: cluster-portal COMMAND --help",
        "To list Django's commands too, such as migrate: cluster-portal help --commands",
    ]
    return "\n".join(lines) + "\n"
