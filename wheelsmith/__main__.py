from wheelsmith.cli.main import main

main()
