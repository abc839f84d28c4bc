from gym_features.cli import main

main()
