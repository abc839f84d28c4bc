import re
from pathlib import Path

import pytest

import gym_features as gf
from gym_features.experiments.comparison.experiment import check_experiment
from gym_features.experiments.comparison.experiment_file import describe
from gym_features.experiments.comparison.store import Store

TOP = 'envs = ["MountainCar-v0"]\nseeds = 30\nsteps = 200_000\n'
SMALLEST = TOP + "\n[agents.sarsa]\nlearning_rate = [0.1, 0.3]\n"
EXAMPLES = sorted(Path(__file__).parents[2].glob("examples/*.toml"))


def checked(text):
    Path("experiment.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return check_experiment(describe("experiment.toml"), Store(Path("out")))


def test_a_list_is_a_grid():
    plan, setups = checked(SMALLEST)
    (entry,) = plan.entries
    rates = [setups[each.key].recipe().agent_settings["learning_rate"] for each in entry.candidates]
    assert (rates, entry.axes, plan.run_count) == ([0.1, 0.3], ["learning_rate"], 90)


def test_a_setting_is_not_taken_for_a_misspelt_key():
    checked(SMALLEST + 'coder = "fourier"\norder = 2')
    (setup,) = checked(TOP + "[agents.sb3-a2c]\nn_envs = 2").setups.values()
    assert setup.recipe().agent_settings["n_envs"] == 2


def test_nested_tables_and_lists_of_lists():
    text = "[agents.sarsa]\nexploration = {epsilon = [0.1, 0.2]}\ntiles = [[4, 6], [8, 2]]"
    plan, setups = checked(TOP + text)
    recipes = [setup.recipe() for setup in setups.values()]
    assert plan.entries[0].axes == ["exploration.epsilon", "tiles"]
    assert [
        (each.agent_settings["exploration"], each.coder_settings["tiles"]) for each in recipes
    ] == [({"epsilon": e}, tiles) for e in (0.1, 0.2) for tiles in ([4, 6], [8, 2])]


def test_codings_are_crossed_with_the_agents_and_tasks_that_take_them():
    plan, setups = checked("""
        seeds = 2
        steps = 100
        [envs.car]
        id = "MountainCar-v0"
        [envs.lake]
        id = "FrozenLake-v1"
        arguments = { map_name = "8x8" }
        steps = 500
        episodes = 7
        [codings.fine]
        coder = "tiles"
        tilings = 16
        envs = ["car"]
        [codings.aggregation]
        envs = ["car"]
        [agents.sarsa]
        [agents.q-learning]
        codings = ["fine"]
        envs = ["car"]
        [agents.random]
    """)
    recipes = {(e.env, e.label): setups[e.candidates[0].key].recipe() for e in plan.entries}
    assert {names: (recipe.coder, recipe.steps) for names, recipe in recipes.items()} == {
        ("car", "sarsa + fine"): ("tiles", 100),
        ("car", "sarsa + aggregation"): ("aggregation", 100),
        ("lake", "sarsa"): ("none", 500),
        ("car", "q-learning + fine"): ("tiles", 100),
        ("car", "random"): ("none", 100),
        ("lake", "random"): ("none", 500),
    }
    assert recipes["car", "q-learning + fine"].coder_settings["tilings"] == 16
    assert [task.judging.episodes for task in plan.tasks] == [50, 7]
    assert recipes["lake", "sarsa"].raw_env().observation_space.n == 64


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + SMALLEST,
        SMALLEST.replace("\n", "\r\n"),
        SMALLEST.replace("200_000", "2e5").replace("30", "30.0"),
        SMALLEST.replace("sarsa", "SARSA"),
        SMALLEST + "[codings.Tiles]",
        SMALLEST.replace('["MountainCar-v0"]', '"MountainCar-v0"'),
    ],
)
def test_other_ways_of_saving_and_typing_give_the_same_runs(saved):
    assert checked(saved).setups.keys() == checked(SMALLEST).setups.keys()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SMALLEST.replace("seeds", "seed"), "Did you mean 'seeds'"),
        (SMALLEST.replace("learning_rate", "learing_rate"), "Did you mean learning_rate"),
        (SMALLEST.replace("sarsa", "sarsaa"), "Did you mean 'sarsa'"),
        (SMALLEST.replace("MountainCar", "MountinCar"), "MountainCar"),
        (SMALLEST + 'coders = "tiles"', "Did you mean 'coder'"),
        (SMALLEST + 'envs = ["MountainCar"]', "Did you mean 'MountainCar-v0'"),
        (SMALLEST + "[codings.tile]", "Did you mean 'tiles'"),
        ('baseline = "sarsaa"\n' + SMALLEST, "Did you mean 'sarsa'"),
        (TOP + '[agents."compare_toys:Climber"]\nskil = 1', "Did you mean 'skill'"),
        (TOP + '[agents."compare_toys:Nobody"]', "no class or function named 'Nobody'"),
        (TOP + '[agents."compare_toys:Mute"]', "needs learn(steps) and predict"),
        (TOP + "[agents.linear-td]", "learns no policy"),
        (SMALLEST.replace("0.3", "-0.3"), "learning_rate must be a finite number above 0"),
        (SMALLEST.replace("0.3", '"0.3"'), "learning_rate must be a finite number"),
        (SMALLEST.replace("0.3", "0.1"), "lists a value twice"),
        (SMALLEST + "low = [-1.2, -0.07]", "write low = [[-1.2, -0.07]]"),
        ('measure = "onlin"\n' + SMALLEST, "Did you mean 'online'"),
        ('measure = "error"\n' + SMALLEST, "for agents that predict"),
        ('measure = "online"\n' + TOP + "[agents.bc]", "learns from labels"),
        ("tuned = 2\n" + SMALLEST, "tuned must be True or False"),
        ("score_range = [0, -1]\n" + SMALLEST, "a bad score, a good score"),
        (TOP + "[agents.sb3-sac]", "needs continuous actions"),
        (SMALLEST + "gamma = []", "lists no values"),
        (SMALLEST + "episodes = 5", "above the first [table]"),
        (SMALLEST + "steps = 5", "above the first [table]"),
        (SMALLEST + "tilings = 4\n[codings.tiles]\ntilings = 8", "also set by [codings.tiles]"),
        (TOP + "[codings.tiles]\n[agents.random]", "No agent takes [codings.tiles]"),
        (
            SMALLEST + '[codings.tiles]\n[agents."sarsa + tiles"]\nagent = "random"',
            "Two contenders would be called 'sarsa + tiles'",
        ),
        (SMALLEST.replace("30", "0"), "seeds must be a whole number"),
        (SMALLEST.replace("30", "[1, 1]"), "lists a seed twice"),
        (SMALLEST.replace("steps = 200_000", ""), "no steps"),
        (TOP, "no agents"),
        (TOP + "[[agents]]\nname = 'sarsa'", "a [agents.NAME] table for each"),
        (SMALLEST.replace("200_000", "200,000"), "line 3"),
        (SMALLEST.replace("= 30", "=\xa030"), r"in 'seeds =\xa030'"),
        ("episodes = 0\n" + SMALLEST, "episodes must be a whole number"),
        (SMALLEST.encode("utf-16"), "not UTF-8"),
        (SMALLEST + 'coder = "aggregation"\nedges = [[-0.5, 0], [0]]', "another pair of brackets"),
        (SMALLEST + 'coder = "coarse"\ncenters = [[-0.5, 0], [0, 0]]', "another pair of brackets"),
        (SMALLEST + "".join(f"x{n} = [1, 2]\n" for n in range(60)), "Use smaller grids"),
        pytest.param(SMALLEST + "#" * 2**20, "too large", id="huge"),
    ],
)
def test_a_mistake_is_named_before_anything_is_run_or_written(text, message):
    Path("bad.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(ValueError, match=re.escape(message)):
        gf.compare("bad.toml", "out", workers=1)
    assert not Path("out").exists()


def test_settings_from_random_play_repeat():
    text = SMALLEST.replace("MountainCar-v0", "compare_toys:Careless-v0")
    assert checked(text).setups.keys() < checked(text.replace("0.3", "0.2, 0.3")).setups.keys()


def test_toml_can_say_none_and_false_in_words():
    _, setups = checked("""
        seeds = 1
        steps = 9
        [envs.FrozenLake-v1]
        arguments = { is_slippery = "false", max_episode_steps = "none" }
        [agents]
        sarsa = { final_learning_rate = "None", masks = "no", coder = "none" }
    """)
    (recipe,) = (setup.recipe() for setup in setups.values())
    assert recipe.agent_settings["final_learning_rate"] is None
    assert recipe.agent_settings["masks"] is recipe.env_arguments["is_slippery"] is False
    assert recipe.raw_env().spec.max_episode_steps is None
    mine = TOP + '[agents."compare_toys:Plodder"]\nmood = "none"\naction = "none"'
    (setup,) = checked(mine).setups.values()
    assert setup.recipe().agent_settings == {"mood": "none", "action": None}


def test_all_mistakes_are_given_at_once():
    with pytest.raises(ValueError, match=r"(?s)seeds.*\[agents.sarsa\].*\[agents.q-learning\]"):
        checked(SMALLEST.replace("30", "0") + "gamma = 2\n[agents.q-learning]\ngama = 1")


def test_a_missing_file_is_not_taken_for_an_environment():
    with pytest.raises(FileNotFoundError, match="no experiment file"):
        gf.compare("missing.toml")
    for name in ("results/", "my experiment.txt"):
        with pytest.raises(ValueError, match="neither an experiment file nor an environment"):
            gf.compare(name)
    with pytest.raises(TypeError, match="a dict or one id"):
        gf.compare(["CartPole-v1"])


def test_an_id_alone_sets_ours_beside_the_baselines():
    agents = describe("FrozenLake-v1").table["agents"]
    assert {"sarsa", "dyna-q", "dqn", "sb3-dqn", "sb3-ppo", "sb3-a2c", "random"} <= set(agents)
    assert "dagger" in describe("LaneKeeping-v0").table["agents"]


@pytest.mark.filterwarnings("ignore:Dimensions")
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_pass_the_check(path):
    plan, _ = check_experiment(describe(path), Store(Path("out")))
    assert {entry.env for entry in plan.entries} == {task.name for task in plan.tasks}


def test_the_manuals_experiment_passes_the_check():
    page = (Path(__file__).parents[2] / "docs" / "experiments.md").read_text("utf-8")
    plan, _ = checked(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert {entry.label for entry in plan.entries} == {"Hot Q", "Hot Q + fine", "sb3-dqn"}
