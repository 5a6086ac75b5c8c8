from osdc.cli.main import main

main()
