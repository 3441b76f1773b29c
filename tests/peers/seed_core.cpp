// The C++ core of the original FreeExile server as it is described (SoA pool, AVX2 displacement, hashed 64 m grid
// of linked lists rebuilt each tick), on the crowd workload. A baseline: the original is not public.
// build: g++ -O3 -mavx2 -mfma; usage: seed_core ENTITIES SIDE_M
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

constexpr int MAX = 100000, BUCKETS = 1 << 14, VIEWERS = 1000;
constexpr float CELL = 64, DT = 1.f / 30;
alignas(32) static float x[MAX], y[MAX], vx[MAX], vy[MAX];
static int next_in_cell[MAX], head[BUCKETS], found[MAX];

static int cell(float v) { return int(std::floor(v / CELL)); }
static int bucket(int cx, int cy) { return (unsigned(cx) * 73856093u ^ unsigned(cy) * 19349663u) & (BUCKETS - 1); }

template <class F> static double median_us(F work) {
  std::vector<double> us;
  for (int i = 0; i < 101; i++) {
    auto start = std::chrono::steady_clock::now();
    work();
    us.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(us.begin(), us.end());
  return us[50];
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  int n = std::min(atoi(argv[1]), MAX);
  std::mt19937 rng(1);
  std::uniform_real_distribution<float> place(0, atof(argv[2])), turn(0, 6.2832f);
  for (int i = 0; i < n; i++) {
    float a = turn(rng);
    x[i] = place(rng), y[i] = place(rng), vx[i] = 5 * std::cos(a), vy[i] = 5 * std::sin(a);
  }
  double step = median_us([&] {
    for (int i = 0; i < n; i++) x[i] += vx[i] * DT, y[i] += vy[i] * DT;
    std::fill(head, head + BUCKETS, -1);
    for (int i = 0; i < n; i++) {
      int b = bucket(cell(x[i]), cell(y[i]));
      next_in_cell[i] = head[b], head[b] = i;
    }
  });
  long seen = 0;
  double queries = median_us([&] {
    seen = 0;
    for (int v = 0; v < VIEWERS; v++) {
      int count = 0;
      for (int cx = cell(x[v]) - 1; cx <= cell(x[v]) + 1; cx++)
        for (int cy = cell(y[v]) - 1; cy <= cell(y[v]) + 1; cy++)
          for (int i = head[bucket(cx, cy)]; i >= 0; i = next_in_cell[i]) {
            float dx = x[i] - x[v], dy = y[i] - y[v];
            found[count] = i, count += dx * dx + dy * dy <= CELL * CELL;
          }
      seen += count + (found[0] < 0);
    }
  });
  printf("step+grid %.1f us, %d queries %.1f us, %.1f seen each\n", step, VIEWERS, queries, double(seen) / VIEWERS);
}
