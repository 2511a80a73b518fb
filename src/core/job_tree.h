#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>

#include "core/job.h"

namespace berth::core {

enum class SortBy { kAge, kLength };

// Waiting jobs in order, linked through the jobs themselves. It is a treap whose subtrees know
// their size and their least time limit, so that backfill finds the first job that is short enough,
// and a job's place in line is found, in logarithmic time.
template <SortBy kSort>
class JobTree {
 public:
  bool empty() const { return root_ == nullptr; }
  int64_t size() const { return Size(root_); }

  Duration least_limit() const { return Links(root_).least_limit; }

  void Insert(Job& job) { root_ = Insert(root_, job); }
  void Erase(Job& job) { root_ = Erase(root_, job); }

  // The first job whose limit is at most `limit`, or null.
  Job* First(Duration limit = kForever) const {
    Job* job = root_;
    if (job == nullptr || Links(job).least_limit > limit) return nullptr;
    while (true) {
      Job* left = Links(job).left;
      if (left != nullptr && Links(left).least_limit <= limit) {
        job = left;
      } else if (job->limit <= limit) {
        return job;
      } else {
        job = Links(job).right;
      }
    }
  }

  // The job after this one, or null.
  Job* Next(const Job& after) const {
    Job* next = nullptr;
    for (Job* job = root_; job != nullptr;) {
      const bool later = Before(after, *job);
      if (later) next = job;
      job = later ? Links(job).left : Links(job).right;
    }
    return next;
  }

  // How many jobs pass a test that only the first so many pass.
  template <typename Test>
  int64_t CountWhile(Test passes) const {
    int64_t count = 0;
    for (Job* job = root_; job != nullptr;) {
      const bool passed = passes(*job);
      if (passed) count += Size(Links(job).left) + 1;
      job = passed ? Links(job).right : Links(job).left;
    }
    return count;
  }

 private:
  static TreeLinks& Links(Job* job) { return job->links[static_cast<size_t>(kSort)]; }
  static int64_t Size(Job* job) { return job == nullptr ? 0 : Links(job).size; }

  static bool Before(const Job& one, const Job& other) {
    if (kSort == SortBy::kLength && one.predicted != other.predicted) {
      return one.predicted < other.predicted;
    }
    return std::tie(one.submitted, one.id) < std::tie(other.submitted, other.id);
  }

  static uint64_t Height(const Job& job) {
    uint64_t bits = job.id * 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93;
    return bits ^ (bits >> 32);
  }

  static Job* Recount(Job* job) {
    TreeLinks& links = Links(job);
    links.size = 1;
    links.least_limit = job->limit;
    for (Job* child : {links.left, links.right}) {
      if (child == nullptr) continue;
      links.size += Links(child).size;
      links.least_limit = std::min(links.least_limit, Links(child).least_limit);
    }
    return job;
  }

  static void Split(Job* tree, const Job& at, Job*& before, Job*& after) {
    if (tree == nullptr) {
      before = after = nullptr;
    } else if (Before(*tree, at)) {
      Split(Links(tree).right, at, Links(tree).right, after);
      before = Recount(tree);
    } else {
      Split(Links(tree).left, at, before, Links(tree).left);
      after = Recount(tree);
    }
  }

  static Job* Join(Job* before, Job* after) {
    if (before == nullptr || after == nullptr) return before == nullptr ? after : before;
    if (Height(*before) > Height(*after)) {
      Links(before).right = Join(Links(before).right, after);
      return Recount(before);
    }
    Links(after).left = Join(before, Links(after).left);
    return Recount(after);
  }

  static Job* Insert(Job* tree, Job& job) {
    if (tree == nullptr || Height(job) > Height(*tree)) {
      Split(tree, job, Links(&job).left, Links(&job).right);
      return Recount(&job);
    }
    TreeLinks& links = Links(tree);
    Job*& child = Before(job, *tree) ? links.left : links.right;
    child = Insert(child, job);
    ++links.size;
    links.least_limit = std::min(links.least_limit, job.limit);
    return tree;
  }

  static Job* Erase(Job* tree, Job& job) {
    TreeLinks& links = Links(tree);
    if (tree == &job) return Join(links.left, links.right);
    Job*& child = Before(job, *tree) ? links.left : links.right;
    child = Erase(child, job);
    --links.size;
    return job.limit == links.least_limit ? Recount(tree) : tree;
  }

  Job* root_ = nullptr;
};

}  // namespace berth::core
