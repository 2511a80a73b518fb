#include <gmock/gmock.h>

#include "base/text.h"
#include "cli/sbatch_job.h"

namespace berth::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Result<SbatchJob> ReadSbatch(const std::string& directives, const Invocation& invocation = {},
                             uint32_t least_nodes = 1) {
  BERTH_ASSIGN(const SbatchScript script,
               SbatchScript::Parse("j", "#!/bin/sh\n#SBATCH " + directives + "\ntrue\n"));
  BERTH_ASSIGN(SbatchJob job, SbatchJob::From(script, invocation, least_nodes));
  job.Reconcile(script);
  return job;
}

// As "replicas gpus cpu memory".
std::string SizeOf(const std::string& directives, uint32_t least_nodes = 1) {
  const Result<SbatchJob> job = ReadSbatch(directives, {}, least_nodes);
  if (!job) return job.error().message;
  const v1::JobSpec& spec = job->spec;
  return fmt::format("{} g{} c{} m{}", spec.replicas(), spec.gpus(), spec.cpu(), spec.memory());
}

TEST(Sbatch, AmountsAreForEachNode) {
  EXPECT_EQ(SizeOf(""), "1 g c m");
  EXPECT_EQ(SizeOf("-N2-4 --ntasks-per-node 8 -c 6 --gres=gpu:8 --mem 4000"), "2 g8 c48 m4000Mi");
  EXPECT_EQ(SizeOf("-N2 --ntasks-per-node=8 --gres=gpu:a100:8 --mem=0"), "2 g8 c m");
  EXPECT_EQ(SizeOf("--nodes=3 -n7 --gpus-per-task=2 --mem-per-cpu=2gb"), "3 g6 c m6Gi");
  EXPECT_EQ(SizeOf("-n10 --ntasks-per-node=4 --mem=1T"), "3 g c4 m1024Gi");
  EXPECT_EQ(SizeOf("-G16 --gpus-per-node=4 --cpus-per-gpu=3 --mem-per-gpu=1G"), "4 g4 c12 m4Gi");
  EXPECT_EQ(SizeOf("-N4 -n2 --gres=gpu"), "2 g1 c m");
  EXPECT_EQ(SizeOf("-n 12"), "1 g c12 m");
  EXPECT_EQ(SizeOf("-n 12", 5), "6 g c2 m");
}

TEST(Sbatch, ReadsTheUsualDirectives) {
  const Result<SbatchJob> job = ReadSbatch(
      "-J 'a # b' --time=9 # minutes\n\n# a comment\n##SBATCH -p no\n#SBATCH -t 1-12 -p\"gpu\"\n"
      "#SBATCH --dep=afterok:4:5,afternotok:6,7 -a 2-10:4%2 --signal=B:SIGUSR1@600\n"
      "#SBATCH -o a\\ %j --requeue --no-requeue -x n[1-2] --export=A=1 --gres gpu:h100:1");
  ASSERT_TRUE(job) << job.error().message;
  const v1::JobSpec& spec = job->spec;
  EXPECT_EQ(Join(std::vector{spec.name(), spec.time(), spec.queue(), spec.warn_signal(),
                             spec.warn_before(), spec.slurm().output(), spec.gpu_type(0)},
                 "|"),
            "a # b|36:00:00|gpu|SIGUSR1|600s|a %j|h100");
  EXPECT_THAT(spec.after(), ElementsAre("success:4", "success:5", "failure:6", "any:7"));
  EXPECT_THAT(spec.exclude(), ElementsAre("n1", "n2"));
  EXPECT_EQ(spec.env().at("SLURM_ARRAY_TASK_STEP"), "4");
  EXPECT_EQ(spec.env().at("A"), "1");
  EXPECT_TRUE(spec.slurm().warn_script());
  EXPECT_FALSE(spec.slurm().requeue() || job->inherits_environment);
  EXPECT_THAT(job->warnings, ElementsAre());
}

TEST(Sbatch, WhatCannotBeHonouredIsRefusedByNameAndLine) {
  for (const char* name :
       {"--begin=16:00", "--constraint=[a*2&b]", "--dependency=aftercorr:1", "--dependency=after:1",
        "--dependency=afterok:1?afterok:2", "--gres=mps:5", "--hold", "--nodelist=n1", "--mem=4.5G",
        "--time=1h", "--container-image=x", "--partition=a,b", "--distribution=plane=2",
        "--nodes=$N"}) {
    EXPECT_THAT(SizeOf(fmt::format("-J a\n#SBATCH {}", name)),
                HasSubstr(fmt::format("j:3: {}: ", Split(name, '=')[0])));
  }
  for (const char* line : {"--nodse=2", "-N 2 nodes", "hetjob", "-J 'a"}) {
    EXPECT_THAT(SizeOf(line), testing::StartsWith("j:2: "));
  }
}

TEST(Sbatch, WhatHasNoEffectIsWarnedOf) {
  EXPECT_THAT(ReadSbatch("-A lab\n  #SBATCH -N2\ndate\n#SBATCH -N3")->warnings,
              ElementsAre(HasSubstr("j:3: "), HasSubstr("j:5: "), HasSubstr("j:2: --account: ")));
}

TEST(Sbatch, AFlagReplacesEvenABadDirective) {
  const Invocation flags{.flags = {{"replicas", {"2"}}, {"gpus", {"0"}}, {"gpu-type", {"a"}}}};
  const Result<SbatchJob> job = ReadSbatch("-N NODES -n8 -C fast --gpus-per-task=1", flags);
  ASSERT_TRUE(job) << job.error().message;
  EXPECT_EQ(job->spec.cpu(), "4");
  EXPECT_FALSE(job->spec.has_gpus() || job->spec.slurm().has_gpus_per_task());
}

TEST(Sbatch, AnImageReplacesTheContainerDirectives) {
  const Result<SbatchJob> job =
      ReadSbatch("--container-image=a --container-mounts=/b:/b", {.flags = {{"image", {"c"}}}});
  ASSERT_TRUE(job) << job.error().message;
  EXPECT_THAT(job->warnings, ElementsAre(HasSubstr("--container-mounts")));
}

TEST(Sbatch, OtherLineEndsAreConverted) {
  const auto script = SbatchScript::Parse("j", "\xEF\xBB\xBF#!/bin/sh\r\n#SBATCH -J a\r\nls\r\n");
  EXPECT_EQ(script->text, "#!/bin/sh\n#SBATCH -J a\nls\n");
  EXPECT_EQ(script->Last("job-name")->value, "a");
  EXPECT_EQ(SbatchScript::Parse("j", "#!/bin/sh\r#SBATCH -J a\rls\r")->text, script->text);
}

}  // namespace
}  // namespace berth::cli
