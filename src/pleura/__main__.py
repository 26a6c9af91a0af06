from pleura.apps.command import main

main()
