#include "demo/habits.h"

#include "base/check.h"
#include "schema/document.h"

namespace berth::demo {
namespace {

v1::JobSpec Spec(const char* yaml) {
  v1::JobSpec spec;
  BERTH_CHECK(schema::Document::Parse("habit", yaml).value().at(0).Fill(spec).has_value());
  return spec;
}

std::vector<Habit> TrainingHabits() {
  return {
      {.spec = Spec("{queue: language, retries: 2, topology: {required: block}, roles: [{name: "
                    "main, gpus: 8, gpuType: h100, cpu: 112, memory: 1800Gi, image: "
                    "team/pretrain:41, command: [torchrun, pretrain.py]}]}"),
       .users = {"ada", "chen"},
       .names = {"pretrain-7b", "pretrain-13b", "pretrain-moe", "long-context"},
       .replicas = {16, 8, 8, 12, 6},
       .limits_minutes = {180, 240, 360, 480},
       .per_hour = 1,
       .patience = 1},
      {.spec = Spec("{queue: language, retries: 1, topology: {preferred: rack}, roles: [{name: "
                    "main, gpus: 8, gpuType: [h100, a100], cpu: 80, memory: 800Gi, image: "
                    "team/pretrain:41, command: [torchrun, finetune.py]}]}"),
       .users = {"imani", "noor"},
       .names = {"sft-chat", "sft-code", "dpo", "reward-model"},
       .replicas = {1, 1, 2, 4},
       .limits_minutes = {60, 120, 180},
       .per_hour = 3,
       .patience = 2},
      {.spec = Spec("{queue: vision, retries: 1, topology: {preferred: rack}, roles: [{name: main, "
                    "gpus: 8, gpuType: [a100, h100], cpu: 80, memory: 800Gi, image: "
                    "team/vision:12, command: [torchrun, train.py]}]}"),
       .users = {"mateo", "yuki"},
       .names = {"vit-large", "diffusion-xl", "video-encoder", "segmenter"},
       .replicas = {1, 2, 2, 4},
       .limits_minutes = {120, 240, 360},
       .per_hour = 2.6,
       .patience = 2},
      {.spec = Spec("{queue: speech, retries: 1, roles: [{name: main, gpus: 4, gpuType: [a100, "
                    "h100], cpu: 32, memory: 256Gi, image: team/speech:7, command: [torchrun, "
                    "train.py]}]}"),
       .users = {"lena", "tariq"},
       .names = {"asr-conformer", "tts-vocoder", "diarise"},
       .replicas = {1, 1, 2},
       .limits_minutes = {120, 180, 360},
       .per_hour = 5,
       .patience = 2},
      {.spec = Spec("{queue: production, priority: 10, completeWhen: learner, roles: [{name: "
                    "learner, gpus: 8, gpuType: [h100, a100], cpu: 64, memory: 512Gi, command: "
                    "[torchrun, learn.py]}, {name: actor, replicas: 6, gpus: 1, gpuType: a100, "
                    "cpu: 8, memory: 64Gi, command: [python, act.py]}]}"),
       .users = {"omar"},
       .names = {"rl-policy", "rl-ranker"},
       .replicas = {1, 2},
       .limits_minutes = {120, 240},
       .per_hour = 0.9,
       .patience = 1},
  };
}

std::vector<Habit> SmallHabits() {
  return {
      {.spec = Spec("{queue: vision, roles: [{name: main, gpus: 1, gpuType: a100, cpu: 8, memory: "
                    "64Gi, image: team/vision:12, command: [python, train.py]}]}"),
       .users = {"priya"},
       .names = {"ablate-augment", "ablate-patch", "linear-probe"},
       .limits_minutes = {60, 120, 240},
       .per_hour = 12,
       .patience = 4},
      {.spec = Spec("{queue: sweeps, preemptible: true, array: 0-23%16, roles: [{name: main, gpus: "
                    "1, gpuType: [l40s, a100], cpu: 8, memory: 48Gi, command: [python, "
                    "sweep.py]}]}"),
       .users = {"sofia", "kwame"},
       .names = {"sweep-lr", "sweep-dropout", "sweep-warmup"},
       .limits_minutes = {120, 180},
       .per_hour = 2,
       .patience = 20},
      {.spec = Spec("{queue: sweeps, preemptible: true, roles: [{name: main, gpus: 8, gpuType: "
                    "[h100, a100], cpu: 64, memory: 512Gi, command: [torchrun, distil.py]}]}"),
       .users = {"jonas"},
       .names = {"distil-small", "synthetic-data"},
       .replicas = {1, 1, 2},
       .limits_minutes = {120, 240},
       .per_hour = 3.5,
       .patience = 2},
      {.spec = Spec("{queue: speech, roles: [{name: main, gpus: 0.25, gpuType: a100, cpu: 2, "
                    "memory: 16Gi, command: [python, probe.py]}]}"),
       .users = {"elif"},
       .names = {"probe-layers", "tiny-baseline"},
       .limits_minutes = {240, 480},
       .per_hour = 2.5,
       .patience = 3},
  };
}

std::vector<Habit> BriefHabits() {
  return {
      {.spec = Spec("{queue: production, priority: 20, roles: [{name: main, gpus: 2, gpuType: "
                    "[a100, h100], cpu: 8, memory: 64Gi, command: [python, evaluate.py]}]}"),
       .users = {"evals"},
       .names = {"eval-reasoning", "eval-code", "eval-safety", "eval-captions"},
       .limits_minutes = {10},
       .per_hour = 450,
       .patience = 3,
       .is_brief = true},
      {.spec = Spec("{queue: language, roles: [{name: main, gpus: 4, cpu: 16, memory: 128Gi, "
                    "command: [torchrun, pretrain.py, --smoke]}]}"),
       .users = {"ci"},
       .names = {"smoke-test", "kernel-check"},
       .replicas = {1, 2},
       .limits_minutes = {10, 15},
       .per_hour = 250,
       .patience = 2,
       .is_brief = true},
  };
}

}  // namespace

std::vector<Habit> Habits() {
  std::vector<Habit> all;
  for (const auto group : {TrainingHabits, SmallHabits, BriefHabits}) {
    for (Habit& habit : group()) all.push_back(std::move(habit));
  }
  return all;
}

Habit BacklogHabit() {
  return {.spec = Spec("{queue: sweeps, preemptible: true, roles: [{name: main, gpus: 1, cpu: 8, "
                       "memory: 48Gi, command: [python, sweep.py]}]}"),
          .users = {"arjun", "freya", "hana", "luis"},
          .names = {"search-arch", "search-mix", "search-optimiser", "search-tokens"},
          .limits_minutes = {30, 60, 120}};
}

}  // namespace berth::demo
