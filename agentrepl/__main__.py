from agentrepl.cli import main

main()
