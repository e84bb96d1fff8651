from cluster_portal.cli import main

main()
